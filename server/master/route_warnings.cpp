#include "server/master/route_warnings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "server/http/locations.hpp"
#include "server/http/router.hpp"

namespace baton::master {
namespace {

constexpr int max_redirects = 20;  // Where browsers give up.

bool redirects(const config::Route& route) {
  return route.answer && !route.answer->redirect.empty();
}

/// A path that `glob` matches, and that another glob is unlikely to unless it matches them all.
std::string sample_of(const config::Glob& glob) {
  std::string path;
  for (const config::Glob::Segment& segment : glob.segments()) {
    path += segment.is_any_depth() ? "/~/~" : "/" + segment.literals.front();
    for (std::size_t i = 1; i < segment.literals.size(); ++i) path += '~' + segment.literals[i];
  }
  return path;
}

class SiteCheck {
 public:
  SiteCheck(const config::Site& site, config::Diagnostics& diagnostics)
      : site_(site, 0), diagnostics_(diagnostics) {}

  void run() {
    for (const auto& [route, glob] : site_.patterns) {
      if (!redirects(*route) || !route->conditions.empty() || route->has_filters()) continue;
      const std::string& redirect = route->answer->redirect;
      if (route->regex) {
        if (!contains(redirect, '{')) check_loop(*route, redirect);
        continue;
      }
      check_rest(*route, *glob);
      const std::string sample = sample_of(*glob);
      if (!check_hidden(*route, sample)) check_loop(*route, http::encode_path(sample));
    }
  }

 private:
  void check_rest(const config::Route& route, const config::Glob& glob) {
    const auto count =
        std::count(glob.segments().begin(), glob.segments().end(), config::Glob::Segment{});
    if (count < 2 || route.answer->redirect.find("{rest}") == std::string::npos) return;
    diagnostics_.warn(route.answer->where,
                      fmt::format("{{rest}} is all from the first ** to the last, for the route at "
                                  "{}; a regex can capture less",
                                  route.where.file_and_line()));
  }

  bool check_hidden(const config::Route& route, const std::string& sample) {
    const config::Route* last = router_.rules(site_, sample).answer_from.route;
    if (last == nullptr || last == &route || &route == site_.config.routes.data() ||
        !redirects(*last) || !last->conditions.empty()) {
      return false;
    }
    diagnostics_.warn(route.where,
                      fmt::format("this redirect is hidden by the one at {}: the last route that "
                                  "matches wins, so put the narrower one last",
                                  last->where.file_and_line()));
    return true;
  }

  void check_loop(const config::Route& route, std::string location) {
    const config::Route* other = &route;
    const std::string host = site_.config.name();
    for (int count = 0; count < max_redirects; ++count) {
      http::Target target;
      location.resize(std::min(location.find('#'), location.size()));
      if (!parse_target(location, target) || !stays_on_site(location, target)) return;
      const http::Rules& rules = router_.rules(site_, target.path);
      if (rules.answer == nullptr || rules.answer->redirect.empty()) return;
      if (rules.answer_from.route != &route) other = rules.answer_from.route;
      // Each hop can multiply the length, and no server takes such a target.
      if (location.size() > 64 * 1024) break;
      location = http::configured_location(rules.answer->redirect, rules.answer_from, target, host);
    }
    diagnostics_.warn(route.where,
                      other == &route
                          ? "this redirect loops: it leads to a path that it redirects again"
                          : fmt::format("this redirect loops, through the one at {}",
                                        other->where.file_and_line()));
  }

  bool stays_on_site(std::string_view location, const http::Target& target) const {
    if (target.authority.empty()) return true;
    const config::Site& site = site_.config;
    const std::uint16_t port = location.starts_with("https:") ? 443 : 80;
    const auto is_named = [&](const config::Host& host) { return host.name == target.authority; };
    const auto has_port = [&](const config::Listen& listen) {
      return listen.addresses.front().port == port;
    };
    return std::any_of(site.hosts.begin(), site.hosts.end(), is_named) &&
           std::any_of(site.listen.begin(), site.listen.end(), has_port);
  }

  http::Site site_;
  http::Router router_;
  config::Diagnostics& diagnostics_;
};

void check_types(const config::Route& route, const config::Config& config,
                 config::Diagnostics& diagnostics) {
  for (const std::string& type : route.types) {
    const auto gives_it = [&](const auto& entry) { return entry.second.starts_with(type); };
    if ((type != "application/javascript" && type != "application/x-javascript") ||
        std::count(route.types.begin(), route.types.end(), "text/javascript") > 0 ||
        std::any_of(config.media_types.begin(), config.media_types.end(), gives_it)) {
      continue;
    }
    diagnostics.warn(route.where,
                     fmt::format(R"(no file has the type {}; write "text/javascript")", type));
  }
}

/// In nginx, the path of a `proxy_pass` takes the place of only the location's prefix.
void check_backend_path(const config::Route& route, config::Diagnostics& diagnostics) {
  if (!route.forwards() || route.regex) return;
  const std::string& target = route.forwarding->proxy->target;
  if (target.empty() || contains(target, '{') ||
      std::ranges::none_of(route.paths, &config::Glob::has_any_depth))
    return;
  diagnostics.warn(route.where,
                   fmt::format("the backend is asked for {} whatever the path; write "
                               "{}/{{rest}} to keep what ** matched",
                               target, target.substr(0, target.find_last_not_of('/') + 1)));
}

}  // namespace

void warn_of_routes(const config::Config& config, config::Diagnostics& diagnostics) {
  for (const config::Site& site : config.sites) {
    for (const config::Route& route : site.routes) {
      check_types(route, config, diagnostics);
      check_backend_path(route, diagnostics);
    }
    if (std::any_of(site.routes.begin(), site.routes.end(), redirects)) {
      SiteCheck(site, diagnostics).run();
    }
  }
}

}  // namespace baton::master
