#pragma once

#include <string>
#include <string_view>

namespace baton::http {

/// A request target (RFC 9112 §3.2), taken apart. The views point into the text it came from.
struct Target {
  /// Decoded once. Starts with a slash, and has no empty, "." or ".." segment.
  std::string path;
  /// Whether a segment has %2F, which stays so in `path`. No file has such a name.
  bool has_encoded_slash = false;
  std::string_view sent_path;  // Before decoding and normalising.
  std::string_view query;      // With its "?", or empty.
  std::string_view authority;  // Only an absolute target has one.
};

/// Fills `target`, reusing its capacity. False for bad syntax, a NUL or a climb above the root.
bool parse_target(std::string_view text, Target& target);

/// `part` as the client spelled it. It is a view of whole segments of `target.path`, without the
/// slash before them.
std::string as_sent(const Target& target, std::string_view part);

/// Whether the target is that of an HTTP-01 token (RFC 8555 §8.3), spelled in the one plain way.
bool is_acme_challenge(const Target& target);

/// Whether a segment starts with a dot. A leading /.well-known does not count (RFC 8615).
bool is_hidden(std::string_view path);

/// Whether `text` can be a Host (RFC 9110 §7.2).
bool is_valid_host(std::string_view text);

/// Percent-encodes all but slashes and unreserved characters.
std::string encode_path(std::string_view path);

}  // namespace baton::http
