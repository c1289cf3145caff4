#include "server/http/target.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::http {
namespace {

bool is_unreserved(char c) {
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

TargetError append_decoded(std::string_view segment, std::string& path) {
  for (std::size_t mark = segment.find('%'); mark != segment.npos; mark = segment.find('%')) {
    const std::string_view digits = segment.substr(mark + 1, 2);
    const auto byte = parse_number(digits, 16);
    if (digits.size() != 2 || !byte || *byte == 0) return TargetError::malformed;
    if (*byte == '/') return TargetError::encoded_slash;
    path.append(segment.substr(0, mark)) += static_cast<char>(*byte);
    segment.remove_prefix(mark + 3);
  }
  path += segment;
  return TargetError::none;
}

/// Removes dot segments after decoding, so that "%2E%2E" cannot get by (RFC 3986 §5.2.4).
TargetError normalise(std::string_view rest, std::string& path) {
  path = '/';
  while (!rest.empty()) {
    const bool is_folder = contains(rest, '/');
    const std::size_t start = path.size();
    const TargetError error = append_decoded(take_until(rest, '/'), path);
    if (error != TargetError::none) return error;
    const std::string_view segment = std::string_view(path).substr(start);
    if (segment == "..") {
      if (start == 1) return TargetError::malformed;
      path.resize(path.rfind('/', start - 2) + 1);
    } else if (segment == ".") {
      path.resize(start);
    } else if (is_folder && !segment.empty()) {
      path += '/';
    }
  }
  return TargetError::none;
}

}  // namespace

TargetError parse_target(std::string_view text, Target& target) {
  const auto is_forbidden = [](char c) { return is_control(c) || c == ' ' || c == '#'; };
  target.authority = {};
  target.query = text.substr(std::min(text.find('?'), text.size()));
  if (std::any_of(text.begin(), text.end(), is_forbidden)) return TargetError::malformed;
  text.remove_suffix(target.query.size());
  if (text.starts_with('/')) return normalise(text.substr(1), target.path);
  if (!take_authority(text, target.authority)) return TargetError::malformed;
  return normalise(text, target.path);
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
  const auto is_name_character = [](char c) {
    return is_unreserved(c) || contains("!$&'()*+,;=%", c);
  };
  return std::all_of(name.begin(), name.end(), is_name_character) &&
         std::all_of(text.begin(), text.end(), is_digit);
}

std::string encode_path(std::string_view path) {
  std::string encoded;
  for (const char c : path) {
    if (is_unreserved(c) || c == '/') {
      encoded += c;
    } else {
      append_hex_byte(encoded, "%", c);
    }
  }
  return encoded;
}

}  // namespace baton::http
