#include "server/http/release_files.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "server/http/release_format.hpp"

namespace baton::http {
namespace {

constexpr std::uint64_t max_record_size = 1024;
// What turns up later need not be noticed at once, since the reply is right without it.
constexpr std::time_t seconds_to_trust_absence = 10;

/// The base64 inside a Structured Field's byte sequence (RFC 9651 §3.3.5), if it can be a SHA-256.
std::string_view hash_in(std::string_view field) {
  constexpr std::size_t size = 44;
  if (field.size() != size + 2 || !field.starts_with(':') || !field.ends_with("=:")) return {};
  const std::string_view base64 = field.substr(1, size);
  const auto is_base64 = [](char c) { return is_alphanumeric(c) || contains("+/=", c); };
  return std::ranges::all_of(base64, is_base64) ? base64 : "";
}

/// The size of a delta could tell a page of another origin about the file (RFC 9842 §9.3.3).
bool is_from_own_origin(const Request& request) {
  const std::string site = request.field("sec-fetch-site");
  return site.empty() || site == "same-origin";
}

}  // namespace

Found::Kind ReleaseFiles::find_asset(const Lookup& lookup, const File& original, Asset& asset) {
  Found found = find_unless_absent(lookup, original, record_ending, Coding::identity);
  if (!found.file) return found.kind;
  record_ = std::move(found.file);
  const std::string_view text = record_->content->bytes;
  const auto kept_until = parse_number(text);
  asset.has_expired = kept_until && *kept_until <= static_cast<std::uint64_t>(inquiry_.now);
  // A tenant may have written the record.
  const bool is_field =
      text.starts_with("match=\"") && text.ends_with('"') && std::ranges::none_of(text, is_control);
  asset.dictionary = is_field ? text : "";
  return Found::Kind::file;
}

Found ReleaseFiles::find_delta(const Lookup& lookup, const File& original) {
  const Request& request = *inquiry_.request;
  if (weight_of_name(request.accept_encoding, name_of(Coding::delta)) == 0) return {};
  const std::string field = request.field("available-dictionary");
  const std::string_view hash = hash_in(field);
  if (hash.empty() || !is_from_own_origin(request)) return {};
  return find(lookup, original, delta_ending(hash), Coding::delta);
}

Found ReleaseFiles::find_form(const Lookup& lookup, const File& original,
                              std::span<const Coding> accepted) {
  if (!original.is_read_only) return {};
  Found found = find_delta(lookup, original);
  const auto is_answer = [&] { return found.file || found.kind == Found::Kind::not_yet; };
  for (const Coding coding : accepted) {
    if (!is_answer()) found = find_unless_absent(lookup, original, extension_of(coding), coding);
  }
  return is_answer() ? std::move(found) : Found{};
}

Found ReleaseFiles::find_unless_absent(const Lookup& lookup, const File& original,
                                       std::string_view ending, Coding coding) {
  std::time_t& absent_until = original.no_release_data_until[static_cast<std::size_t>(coding)];
  if (!original.is_read_only || absent_until > inquiry_.now) return {};
  Found found = find(lookup, original, ending, coding);
  if (found.kind == Found::Kind::missing) absent_until = inquiry_.now + seconds_to_trust_absence;
  return found;
}

Found ReleaseFiles::find(const Lookup& lookup, const File& original, std::string_view ending,
                         Coding coding) {
  make_data_stem(original.real_path.empty() ? lookup.path : original.real_path, original.size,
                 original.tag, path_);
  Found found = services_.find({.root = lookup.root,
                                .path = path_ += ending,
                                .media_type = original.media_type,
                                .coding = coding,
                                .read_up_to = coding == Coding::identity ? max_record_size : 0},
                               inquiry_.context->wait);
  // A link in its place could lead to a guarded file. Outside the root, its own path is all we
  // know.
  const bool is_link =
      found.file && !found.file->real_path.empty() && found.file->real_path != path_;
  return is_link ? Found{} : std::move(found);
}

}  // namespace baton::http
