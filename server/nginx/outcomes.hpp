#pragma once

#include <set>
#include <string>
#include <vector>

#include "server/nginx/locations.hpp"
#include "server/nginx/route.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// How far some requests have come in a server.
struct Progress {
  State state;
  Directives origins;
  bool is_in_location = false;
  const Directive* rewritten_by = nullptr;  // A `rewrite ... break`, which has changed $uri.
  const Directive* if_missing = nullptr;    // An `if (!-e $request_filename)`.
  std::set<std::string> own_variables;      // Those that were set for just these requests.
  std::vector<UriGuard> uri_guards;
};

/// Collects a server's routes. Each function adds those that take all the requests of `at`.
class Outcomes {
 public:
  Outcomes(const Locations& locations, Context& context)
      : locations_(locations), context_(context) {}

  /// The requests go on to the guards and the files.
  void serve(const Progress& at);
  /// `text` is a URL or a body, as for `return`.
  void answer(const Progress& at, const Directive& origin, int status, const std::string& text);
  void rewrite(const Progress& at, const Directive& origin, const std::string& path);
  void refuse(const Progress& at, const Directive& cause, int status = 403);

  Routes take() { return std::move(routes_); }

 private:
  Route start(const Progress& at, Route::Kind kind);
  /// Calls `add` for each case of the maps that the route would need.
  template <class Add>
  void for_each_case(const Progress& at, std::vector<std::string> texts, const Add& add,
                     int depth = 0);
  void add_files(const Progress& at);
  void add_search(Route& route, const Progress& at);
  void add_try_files(Route& route, const Directive& list, const State& state);
  void add_block_as_fallback(Route& route, const Directive& block, const Scope& scope,
                             const State& state);
  void add_answer(const Progress& at, const Directive& origin, int status, const std::string& text);
  void add_common(Route& route, const State& state, const std::string& type);
  void add_siblings_of_alias(const Progress& at, const Root& root);

  const Locations& locations_;
  Context& context_;
  Routes routes_;
};

}  // namespace baton::nginx
