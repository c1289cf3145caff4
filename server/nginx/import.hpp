#pragma once

#include <string>
#include <string_view>

#include "server/nginx/includes.hpp"

// Turns a config of nginx's into the text of one for baton. No code that serves depends on it.
namespace baton::nginx {

struct Import {
  std::string config;  // TOML, which is known to parse.
  std::string report;
  bool is_whole = false;  // Whether nothing was left untranslated, and no guard is weaker.
};

/// `text` is the file at the absolute `path`. Throws ImportError.
Import import_config(const std::string& path, std::string_view text, const Files& files);

/// From the disk, or from stdin for "-".
Import import_file(const std::string& name);

}  // namespace baton::nginx
