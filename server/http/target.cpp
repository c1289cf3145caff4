#include "server/http/target.hpp"

#include <algorithm>
#include <vector>

#include "core/character_set.hpp"
#include "core/percent.hpp"
#include "core/text.hpp"

namespace baton::http {
namespace {

constexpr bool is_unreserved(char c) {
  return is_alphanumeric(c) || c == '.' || c == '-' || c == '_' || c == '~';
}

/// Cuts "http://authority" off the front of `text`.
bool take_authority(std::string_view& text, std::string_view& authority) {
  const std::string_view scheme = take_until(text, ':');
  if (!equals_ignoring_case(scheme, "http") && !equals_ignoring_case(scheme, "https")) return false;
  if (!text.starts_with("//")) return false;
  authority = text.substr(2, text.find('/', 2) - 2);
  text.remove_prefix(2 + authority.size());
  return !authority.empty() && is_valid_host(authority);
}

/// Appends to the target's path. False if the segment is malformed.
bool append_decoded(std::string_view segment, Target& target) {
  for (std::size_t mark = segment.find('%'); mark != segment.npos; mark = segment.find('%')) {
    const std::string_view digits = segment.substr(mark + 1, 2);
    const auto byte = parse_number(digits, 16);
    if (digits.size() != 2 || !byte || *byte == 0) return false;
    target.path += segment.substr(0, mark);
    if (*byte == '/') {
      target.has_encoded_slash = true;
      target.path += "%2F";
    } else {
      target.path += static_cast<char>(*byte);
    }
    segment.remove_prefix(mark + 3);
  }
  target.path += segment;
  return true;
}

/// Removes dot segments after decoding, so that "%2E%2E" cannot get by (RFC 3986 §5.2.4).
bool normalise(std::string_view rest, Target& target) {
  std::string& path = target.path;
  path = '/';
  while (!rest.empty()) {
    const bool is_folder = contains(rest, '/');
    const std::size_t start = path.size();
    if (!append_decoded(take_until(rest, '/'), target)) return false;
    const std::string_view segment = std::string_view(path).substr(start);
    if (segment == "..") {
      if (start == 1) return false;
      path.resize(path.rfind('/', start - 2) + 1);
    } else if (segment == ".") {
      path.resize(start);
    } else if (is_folder && !segment.empty()) {
      path += '/';
    }
  }
  return true;
}

/// The segments that normalise() keeps, still encoded, each with the slashes that follow it.
std::vector<std::string_view> kept_segments(std::string_view rest) {
  std::vector<std::string_view> segments;
  while (!rest.empty()) {
    const std::size_t end = rest.find('/');
    const std::string_view with_slashes = rest.substr(0, rest.find_first_not_of('/', end));
    Target decoded;
    append_decoded(rest.substr(0, end), decoded);
    if (decoded.path == "..") {
      segments.pop_back();
    } else if (!decoded.path.empty() && decoded.path != ".") {
      segments.push_back(with_slashes);
    }
    rest.remove_prefix(with_slashes.size());
  }
  return segments;
}

}  // namespace

bool parse_target(std::string_view text, Target& target) {
  static constexpr CharacterSet allowed(
      [](char c) { return !is_control(c) && c != ' ' && c != '#'; });
  target.authority = {};
  target.has_encoded_slash = false;
  target.query = text.substr(std::min(text.find('?'), text.size()));
  if (!allowed.has_all(text)) return false;
  text.remove_suffix(target.query.size());
  if (!text.starts_with('/') && !take_authority(text, target.authority)) return false;
  target.sent_path = text.empty() ? "/" : text;
  return normalise(target.sent_path.substr(1), target);
}

std::string as_sent(const Target& target, std::string_view part) {
  if (part.empty()) return {};
  const std::vector<std::string_view> segments = kept_segments(target.sent_path);
  const auto first = segments.begin() + (std::count(target.path.data(), part.data(), '/') - 1);
  const auto last = first + std::count(part.begin(), part.end() - 1, '/');
  std::string text;
  for (auto segment = first; segment <= last; ++segment) text += *segment;
  if (!part.ends_with('/')) text.erase(text.find_last_not_of('/') + 1);
  return text;
}

bool is_acme_challenge(const Target& target) {
  constexpr std::string_view folder = "/.well-known/acme-challenge/";
  if (!target.sent_path.starts_with(folder)) return false;
  const std::string_view token = target.sent_path.substr(folder.size());
  const auto is_base64url = [](char c) { return is_alphanumeric(c) || c == '-' || c == '_'; };
  return !token.empty() && std::all_of(token.begin(), token.end(), is_base64url);
}

bool is_hidden(std::string_view path) {
  constexpr std::string_view well_known = "/.well-known/";
  if (path == well_known.substr(0, well_known.size() - 1)) return false;
  return path.find("/.", path.starts_with(well_known) ? 1 : 0) != std::string_view::npos;
}

bool is_valid_host(std::string_view text) {
  std::string_view name;
  if (text.starts_with('[')) {
    if (!contains(text, ']')) return false;
    const std::string_view literal = take_until(text, ']').substr(1);
    if (literal.find_first_not_of("0123456789abcdefABCDEF:.") != literal.npos) return false;
    if (literal.empty() || !take_until(text, ':').empty()) return false;
  } else {
    name = take_until(text, ':');
  }
  static constexpr CharacterSet in_names(is_unreserved, "!$&'()*+,;=%");
  return in_names.has_all(name) && std::all_of(text.begin(), text.end(), is_digit);
}

std::string encode_path(std::string_view path) {
  return percent_encoded(path, [](char c) { return is_unreserved(c) || c == '/'; });
}

}  // namespace baton::http
