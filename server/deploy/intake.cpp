#include "server/deploy/intake.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "config/media_types.hpp"
#include "server/deploy/disk.hpp"
#include "server/http/rules.hpp"

namespace baton::deploy {
namespace {

constexpr std::size_t max_entries = 2'000'000;

[[noreturn]] void refuse_entry(std::string_view path, std::string_view why) {
  throw std::runtime_error(fmt::format("{} in the source {}", path, why));
}

/// The formats that every browser takes are what variants stand in for.
bool may_be_variant(std::string_view path) {
  static const config::MediaTypes types;
  const std::string_view type = types.of(path);
  return type.starts_with("image/") && type != "image/jpeg" && type != "image/png" &&
         type != "image/gif";
}

/// The image that a file may be a variant of, or empty. Beside a.jpg, a.avif is not one of a.webp.
std::string original_of(const std::string& path, const Tree& tree) {
  if (!may_be_variant(path)) return {};
  const std::string stem = path.substr(0, path.rfind('.'));
  std::string found = has_file(tree, stem) ? stem : "";
  for (const std::string_view ending : http::replaceable_extensions) {
    const std::string other = stem + std::string(ending);
    if (other != path && has_file(tree, other) && (found.empty() || may_be_variant(found)))
      found = other;
  }
  return found;
}

/// With no bytes, whether the file ends at `offset`.
bool continues_with(int fd, std::uint64_t offset, std::string_view bytes, std::string& buffer) {
  buffer.resize(std::max<std::size_t>(bytes.size(), 1));
  const ssize_t size = ::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset));
  return size >= 0 && std::string_view(buffer.data(), static_cast<std::size_t>(size)) == bytes;
}

}  // namespace

void Intake::add(const std::string& path, const TreeEntry& entry) {
  if (entry.type == TreeEntry::Type::special) refuse_entry(path, "is no file, folder or link");
  if (release_.tree.size() >= max_entries)
    refuse_entry(path, "is past the limit of 2,000,000 entries");
  if (path.size() >= PATH_MAX) refuse_entry(path.substr(0, 80) + "...", "is too long a path");
  const auto [known, is_new] = release_.tree.emplace(path, entry);
  if (known->second != entry)
    refuse_entry(path, "comes twice, or is a link or file with entries below it");
  const std::string parent = path.substr(0, path.rfind('/'));
  if (is_new && !parent.empty()) add(parent, {TreeEntry::Type::folder});
}

void Intake::add_file(const std::string& path, std::time_t date, const files::ByteSource& bytes) {
  add(path, {});
  source_dates_[path] = date;
  const std::string full_path = release_.folder + path;
  if (written_.erase(path) > 0) ::unlink(full_path.c_str());
  const bool may_share = live_.has_file(path) && !live_.edited.contains(path);
  const UniqueFd before = may_share ? try_to_open(live_.folder + path) : UniqueFd();
  std::uint64_t same_size = 0;
  std::string_view part = bytes();
  for (; before && continues_with(before.get(), same_size, part, live_buffer_); part = bytes()) {
    if (part.empty()) return;
    same_size += part.size();
  }
  const UniqueFd file = begin_writing(path);
  copy_start(before.get(), same_size, file.get(), full_path);
  for (; !part.empty(); part = bytes()) write_to(file.get(), part, full_path);
}

void Intake::add_file_from(const std::string& path, std::time_t date, int file,
                           const std::string& name) {
  add_file(path, date, [&] { return read_some(file, source_buffer_, name); });
}

void Intake::add_copy(const std::string& path, const std::string& original) {
  const auto found = release_.tree.find(original);
  if (found == release_.tree.end())
    refuse_entry(path, "is a hard link to a file that has not come");
  if (found->second.type != TreeEntry::Type::file) return add(path, found->second);
  const std::string name =
      (written_.contains(original) ? release_.folder : live_.folder) + original;
  add_file_from(path, source_dates_.at(original), open_to_read(name).get(), name);
}

UniqueFd Intake::begin_writing(const std::string& path) {
  make_room_for(path);
  written_.insert(path);
  return create_file(release_.folder + path);
}

/// On a disk that ignores case, a link can be in the way under another spelling.
void Intake::make_room_for(const std::string& path) const {
  if (!make_parents(release_.folder, path)) refuse_entry(path, "is below a link or a file");
}

/// A server skips an image's variant that is older than the image. A release has dates of its own,
/// so these variants need others to stay as stale or as fresh as the source has them.
std::map<std::string, std::time_t> Intake::dates_for_variants(std::time_t now) const {
  const auto date_of = [&](const std::string& path) {
    return written_.contains(path) ? now : date_on_disk(live_.folder + path);
  };
  std::map<std::string, std::time_t> dates;
  for (const auto& [path, source_date] : source_dates_) {
    const std::string original = original_of(path, release_.tree);
    if (original.empty()) continue;
    const std::time_t original_date = date_of(original);
    const bool is_stale = date_of(path) < original_date;
    // The dates of a checkout are no reason to retire a variant if neither file has changed.
    const bool has_changed = written_.contains(path) || written_.contains(original);
    if (!is_stale && has_changed && source_date < source_dates_.at(original))
      dates[path] = std::min(source_date, original_date - 1);
    if (is_stale && source_date > source_dates_.at(original)) dates[path] = original_date;
  }
  return dates;
}

bool Intake::is_same_as_live() const {
  const auto without_folders = [](Tree tree) {
    std::erase_if(tree,
                  [](const auto& each) { return each.second.type == TreeEntry::Type::folder; });
    return tree;
  };
  // The live release may have folders only for the files that it keeps.
  return written_.empty() && live_.edited.empty() && dates_for_variants(0).empty() &&
         without_folders(release_.tree) == without_folders(live_.tree);
}

Release Intake::finish(Manifest manifest, const timespec& date) {
  release_.manifest = std::move(manifest);
  const auto variant_dates = dates_for_variants(date.tv_sec);
  for (const auto& [path, entry] : release_.tree) {
    if (entry.type == TreeEntry::Type::folder) make_room_for(path + '/');
    if (entry.type != TreeEntry::Type::file) continue;
    ++release_.manifest.file_count;
    const bool is_written = written_.contains(path);
    if (const auto own = variant_dates.find(path); own != variant_dates.end()) {
      if (!is_written) copy_file(live_.folder + path, release_.folder + path);
      set_date(release_.folder + path, {own->second, 0});
    } else if (is_written) {
      set_date(release_.folder + path, date);
    } else if (!share_file(live_.folder + path, release_.folder + path)) {
      throw std::runtime_error(fmt::format("{}{} has gone during the deploy", live_.folder, path));
    }
    const bool is_known = !is_written && live_.stems.contains(path);
    release_.stems[path] = is_known ? live_.stems.at(path) : release_.data_stem_of(path);
  }
  for (const auto& [path, entry] : release_.tree) {
    if (entry.type != TreeEntry::Type::link) continue;
    const std::string full_path = release_.folder + path;
    checked(::symlink(entry.link_target.c_str(), full_path.c_str()), "cannot make " + full_path);
  }
  return std::move(release_);
}

}  // namespace baton::deploy
