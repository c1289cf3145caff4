#pragma once

#include <string>
#include <string_view>

namespace baton::http {

/// A request target (RFC 9112 §3.2), taken apart. The views point into the text it came from.
struct Target {
  /// Decoded once. Starts with a slash, and has no empty, "." or ".." segment.
  std::string path;
  std::string_view query;      // With its "?", or empty.
  std::string_view authority;  // Only an absolute target has one.
};

enum class TargetError {
  none,
  malformed,      // Bad syntax, a NUL, or a climb above the root.
  encoded_slash,  // %2F is part of a name, and no file has such a name.
};

/// Fills `target`, reusing its capacity.
TargetError parse_target(std::string_view text, Target& target);

/// Whether a segment starts with a dot. A leading /.well-known does not count (RFC 8615).
bool is_hidden(std::string_view path);

/// Whether `text` can be a Host (RFC 9110 §7.2).
bool is_valid_host(std::string_view text);

/// Percent-encodes all but slashes and unreserved characters.
std::string encode_path(std::string_view path);

}  // namespace baton::http
