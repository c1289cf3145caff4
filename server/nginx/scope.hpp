#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/nginx/report.hpp"
#include "server/nginx/syntax.hpp"

namespace baton::nginx {

/// The directives in force in a block. As in nginx, a block inherits those of a name only if it has
/// none of its own. `alias` goes by the name `root`, and `deny` by `allow`.
class Scope {
 public:
  /// The scope of `block`, which is directly in this one. Reports the directives in it that the
  /// translation has no use for.
  Scope enter(const Directive& block, Report& report) const;

  const Directives& all(std::string_view name) const;
  /// The first, or null.
  const Directive* find(std::string_view name) const;
  bool is(std::string_view name, std::string_view value) const;
  /// Whether both have their root, guards and headers from the same directives.
  bool serves_like(const Scope& other) const;

  /// One that was stopped and that may be a guard or a script, so no file may be served.
  const Directive* obstacle = nullptr;
  /// One that has something other than a file answer, such as `proxy_pass`.
  const Directive* handler = nullptr;
  const Directive* alias_location = nullptr;
  /// Those of a location. Those further out go into `media_types`.
  Directives location_types;

 private:
  std::map<std::string, std::shared_ptr<Directives>, std::less<>> by_name_;
};

/// Whether baton does without the directive, and answers the same.
bool is_tuning(const Directive& directive);
/// Whether it has no part in the new config, and refuses nothing either.
bool is_left_out(const Directive& directive);

}  // namespace baton::nginx
