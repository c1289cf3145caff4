#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/document.hpp"
#include "server/nginx/syntax.hpp"

// Reads nginx's values and writes baton's. What does not fit throws Untranslatable.
namespace baton::nginx {

/// A time such as "1h 30m", in seconds.
std::uint64_t read_seconds(std::string_view text);
/// A size such as "8k", in bytes.
std::uint64_t read_size(std::string_view text);
std::string size_text(std::uint64_t bytes);

/// Returns `text` if `parser`, which is one of the config's own, takes it as the value of `key`.
template <class Parser>
std::string accepted(const Parser& parser, const std::string& text, const std::string& key = {}) {
  if (!is_text(text)) throw Untranslatable("the result would not be text in UTF-8");
  config::Node node = config::string_node(text);
  node.key = key;
  node.where.source = std::make_shared<config::Source>();
  parser(node);
  return text;
}

/// A file's absolute path. It must have no variables.
std::string file_path(const std::string& folder, const std::string& name);
/// The value for `access_log`, or for a key of `[log]`.
std::string log_target(const Directive& log);

/// The folder that Debian's nginx takes relative roots and logs from.
constexpr const char* default_prefix = "/usr/share/nginx";

/// A TOML string, in single quotes if that spares backslashes.
std::string toml_string(std::string_view text);
std::string toml_list(const std::vector<std::string>& texts);
/// `entries` has the values as plain text.
std::string toml_table(const std::vector<std::pair<std::string, std::string>>& entries);
std::string toml_key(const std::string& name);

}  // namespace baton::nginx
