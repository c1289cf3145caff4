#pragma once

#include <string>
#include <string_view>

#include "server/nginx/includes.hpp"

// Turns a config of nginx's into the text of one for baton. No code that serves depends on it.
//
// 1. `syntax` and `includes` read the directives. `scope` works out what each block inherits, and
//    lists the known and harmless directives; any other makes its block refuse.
// 2. `servers` finds the server for each address and name, and `locations` orders a server's
//    locations so that the first match is the one that nginx picks.
// 3. `rewrites` follows each way through `if`, `set`, `rewrite` and `return`, and `variables`
//    splits the requests into cases wherever a value depends on them. Each way ends in `outcomes`,
//    as a typed Route. A guard that cannot be translated throws Obstacle, and its route refuses.
// 4. `onward` takes out each step to another path (an index, an entry of `try`, a fallback, an
//    error page) that could lead baton to a file which nginx withheld, or to a backend. It decides
//    by rule, from the text of each regex, and fails closed.
// 5. `check` puts sample paths to the routes as nginx follows them, and to the real Responder. It
//    only reports the differences, since a sample cannot prove that a step is safe.
// 6. `writer` turns the routes into a config::Node, in the opposite order.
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
