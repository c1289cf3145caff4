#include "server/nginx/check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/onward.hpp"
#include "server/nginx/samples.hpp"
#include "server/nginx/trial.hpp"
#include "server/nginx/writer.hpp"

namespace baton::nginx {
namespace {

using Kind = Route::Kind;

/// Whether the route is for a client that passes every guard, and whose headers are as in `client`.
bool applies(const Route& route, const Match& client) {
  return !route.match.has_headers() ||
         (route.kind == Kind::files && route.match.headers == client.headers &&
          route.match.header_exceptions == client.header_exceptions);
}

/// The routes as they are for such a client. baton applies the guards of every path by itself.
Routes view_of(Routes routes, const Match& client) {
  std::erase_if(routes, [&](const Route& route) { return !applies(route, client); });
  for (Route& route : routes) {
    route.match.headers.clear();
    route.match.header_exceptions.clear();
  }
  return routes;
}

std::string described(const Reply& reply) {
  return fmt::format("{}{}", reply.status, reply.has_file ? " with that file" : "");
}

/// A header that only one of the servers sends with the file, or empty.
std::string odd_header(const Reply& nginx, const Reply& baton, const Route& first) {
  const auto is_sent = [&](const Header& header) {
    return baton.fields.find(header.name + ": " + header.value + '\r') != std::string::npos;
  };
  const auto is_compared = [&](const Header& header) {
    const std::string name = lower_case(header.name);
    return !is_among(name, "content-type vary x-content-type-options") &&
           (nginx.status == 200 || (header.is_always && name != "cache-control"));
  };
  if (!nginx.has_file || !nginx.route->overlays.empty()) return "";
  for (const Header& header : nginx.route->headers) {
    if (is_compared(header) && !is_sent(header)) return header.name;
  }
  for (const Header& header : nginx.status == 200 ? first.headers : Headers()) {
    const bool is_extra = find_header(nginx.route->headers, header.name) == nullptr;
    if (is_extra && is_compared(header) && is_sent(header)) return header.name;
  }
  return "";
}

/// Checks and mends `ours` for one kind of client.
class Check {
 public:
  Check(const Routes& theirs, Routes& ours, const Match& client, Context& context)
      : theirs_(view_of(theirs, client)), ours_(ours), client_(client), context_(context) {}

  void run(const std::set<std::string>& paths) {
    for (const std::string& path : paths) reach_other_locations(path);
    // A change may alter the answer for a path that has been tried already.
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      differences_.clear();
      for (const std::string& path : paths) {
        while (!try_path(path)) has_changed = true;
      }
    }
    for (const auto& [directive, how] : differences_) context_.report.differs(*directive, how);
  }

 private:
  /// Where a request is in `ours_`.
  struct Place {
    std::string path;
    Routes::iterator route;
  };

  /// The first route from `from` on that takes the path, or the end.
  Place place_of(const std::string& path, Routes::iterator from) {
    return {path, std::find_if(from, ours_.end(), [&](const Route& route) {
              return route.match.takes(path) && applies(route, client_) && !route.only_lifts();
            })};
  }

  /// Gives the requests at `at` and the like of them in `paths` a route that can be changed.
  Route& split_off(const Place& at, const Match& paths) {
    Route part = *at.route;
    const bool is_part =
        part.narrow(paths) && part.match.takes(at.path) && part.match != at.route->match;
    return is_part ? *ours_.insert(at.route, std::move(part)) : *at.route;
  }

  /// At least the folders whose index `owner` takes.
  Match folders_of(const Route& owner) {
    Match folders{folder_of(owner.match.known_prefix()), owner.match.is_exact};
    folders.require(context_.patterns.compile("/$"));
    return folders;
  }

  /// Unlike an index or a clean URL, an entry of `try` has its own root and may be internal.
  void reach_other_locations(const std::string& path) {
    const auto route = place_of(path, ours_.begin()).route;
    if (route == ours_.end() || route->kind != Kind::files) return;
    const Route* page = route_for(path + ".html", theirs_, true);
    // One internal page is mostly an error page, and is not worth the loss of `clean_urls`.
    route->needs_try |= page != nullptr && page->is_internal && !page->match.is_exact;
    if (!path.ends_with('/') || !route->sends_own_file() || route->next) return;
    if (!route->tries.empty() && (route->tries.size() != 2 || !route->tries_path("{path}/")))
      return;
    for (const std::string& name : route->index) {
      const Route* owner = route_for(path + name, theirs_, true);
      if (owner == nullptr || !owner->sends_own_file() ||
          (owner->root == route->root && (route->is_internal || !owner->is_internal))) {
        continue;
      }
      Route& part = split_off({path, route}, folders_of(*owner));
      part.tries.clear();
      for (const std::string& each : std::exchange(part.index, {})) {
        part.tries.push_back({"{path}" + each, &owner->origin()});
      }
      part.origins.push_back(&owner->origin());
      if (part.has_listing) context_.report.differs(owner->origin(), "it ends folders' listings");
      return;
    }
  }

  /// False if it had to change a route.
  bool try_path(const std::string& path) {
    context_.count_case();
    const Route* first = route_for(path, theirs_);
    if (first == nullptr || first->kind == Kind::answer) return true;
    if (!server_) {
      Routes open = view_of(ours_, client_);
      for (Route& route : open) route.access = {};
      server_.emplace(write_site(open, context_));
    }
    Disk empty;
    compare(path, *first, ask_nginx(theirs_, path, empty), server_->ask(path, empty), "");
    for (const std::string& file : empty.missed) {
      if (file.find("/.", file.rfind('/')) != file.npos) continue;  // baton hides it.
      Disk disk{file};
      const Reply nginx = ask_nginx(theirs_, path, disk);
      const Reply baton = server_->ask(path, disk);
      // For an error that nginx did not have, an internal page is no leak.
      const bool is_comparable =
          baton.status == 200 || (baton.status == nginx.status && nginx.route->obstacle == nullptr);
      if (is_comparable && baton.has_file && !nginx.has_file &&
          (nginx.stopped_by != nullptr || !is_public(disk))) {
        close(path, file, nginx, baton.status);
        server_.reset();
        return false;
      }
      compare(path, *first, nginx, baton, file);
    }
    return true;
  }

  /// The paths in the site that stand for a file, under any root.
  std::set<std::string> paths_of(const std::string& file) const {
    std::set<std::string> paths;
    for (const Route& route : theirs_) {
      const std::string folder = filled_in(route.root.path + '/', route, "");
      if (route.kind != Kind::files || !file.starts_with(folder)) continue;
      paths.insert(route.root.mount + file.substr(folder.size() - 1));
    }
    return paths;
  }

  /// Whether nginx sends the file to a client that asks for it. If it has several paths, baton may
  /// have come by one whose guards are not those that nginx applied, so then there must be none.
  bool is_public(Disk& disk) const {
    const std::set<std::string> paths = paths_of(disk.file);
    const auto is_sent_for = [&](const std::string& path) {
      const Reply reply = ask_nginx(theirs_, path, disk);
      return reply.has_file && (paths.size() == 1 || !reply.route->access.keeps_some_out());
    };
    return std::ranges::any_of(paths, [&](const std::string& path) {
      return is_sent_for(path) || is_sent_for(folder_of(path));
    });
  }

  /// Takes out the step by which baton came from `path` to `file`.
  void close(const std::string& path, const std::string& file, const Reply& nginx, int status) {
    Place at = place_of(path, ours_.begin());
    std::set<const Route*> used;
    while (at.route->kind == Kind::rewrite && used.size() < max_redirects) {
      const bool is_new = used.insert(&*at.route).second;
      const Place next =
          is_new ? place_of(filled_in(at.route->next->text, *at.route, at.path), ours_.begin())
                 : place_of(at.path, at.route + 1);
      if (next.route == ours_.end()) break;
      at = next;
    }
    Route& route = *at.route;
    std::vector<Target> targets = route.tries;
    if (route.next) targets.push_back(*route.next);
    if (route.error_pages.contains(status)) targets = {route.error_pages.at(status)};
    for (const std::string& own_path : paths_of(file)) {
      const bool is_index = route.kind == Kind::files && folder_of(own_path) == at.path &&
                            std::ranges::count(route.index, own_path.substr(at.path.size())) > 0;
      if (is_index && status == 200) return drop_index(at, own_path, nginx);
      for (const Target& target : targets) {
        const std::string tried = filled_in(target.text, route, at.path);
        if (tried == at.path || (tried != own_path && tried != folder_of(own_path))) continue;
        return drop_target(at, own_path, target);
      }
    }
    // No one step is to blame, so the request gets no further than its first route.
    Route& first = *place_of(path, ours_.begin()).route;
    const Directive& cause = nginx.step != nullptr ? *nginx.step : first.origin();
    context_.report.stop(cause, "baton would send " + file + ", which nginx does not");
    first.refuse(cause);
  }

  void drop_index(const Place& at, const std::string& index, const Reply& nginx) {
    const Route* found = route_for(index, theirs_, true);
    const Route& owner = found != nullptr ? *found : *nginx.route;
    Match folders = folders_of(owner);
    if (nginx.stopped_by != nullptr) folders.require(nginx.stopped_by->asked);
    Route& part = split_off(at, folders);
    const std::string name = index.substr(at.path.size());
    std::erase(part.index, name);
    part.has_listing = false;
    part.origins.push_back(&owner.origin());
    const std::string why = "baton cannot apply it to an index, so " + name + " is not used as one";
    // The loss of a script or of the home page needs more than a note.
    const bool is_grave = name.find(".htm") == name.npos || part.match.takes("/");
    is_grave ? context_.report.stop(owner.origin(), why)
             : context_.report.differs(owner.origin(), why);
  }

  void drop_target(const Place& at, const std::string& own_path, const Target& target) {
    const std::string& path = at.path;
    const Route* owner = route_for(own_path, theirs_, true);
    const std::string why =
        fmt::format("it leads from {} to {}, which nginx does not send, so that step is left out",
                    path, own_path);
    Match paths;
    if (owner != nullptr && target.text.starts_with("{path}")) {
      const std::string folder = folder_of(owner->match.known_prefix());
      const bool is_one_path = owner->match.is_exact || !path.starts_with(folder);
      paths = {is_one_path ? path : folder, is_one_path};
    }
    paths.is_exact ? context_.report.differs(*target.origin, why)
                   : context_.report.stop(*target.origin, why);
    split_off(at, paths).withdraw(target);
  }

  void compare(const std::string& path, const Route& first, const Reply& nginx, const Reply& baton,
               const std::string& file) {
    if (nginx.route->obstacle != nullptr) return;
    if (nginx.step != nullptr && nginx.route->redirect.find("{path}") != std::string::npos) {
      differences_.try_emplace(nginx.step,
                               "in the redirect after it, $request_uri is the new path");
    }
    const std::string header = odd_header(nginx, baton, first);
    const bool is_same = nginx.has_file == baton.has_file && nginx.status == baton.status;
    if (is_same && header.empty()) return;
    // A route for /a/** also takes /a, as the manual says.
    const auto is_folder = [&](const Route& route) { return route.match.prefix == path + '/'; };
    const bool is_mild = nginx.has_file && (!baton.has_file || file.ends_with(path));
    if (is_mild && std::ranges::any_of(theirs_, is_folder)) return;
    const std::string request = file.empty() ? path : path + ", if there is only " + file;
    differences_.try_emplace(
        nginx.step != nullptr ? nginx.step : &first.origin(),
        is_same ? fmt::format("for {}, baton differs in the header {}", request, header)
                : fmt::format("for {}, nginx answers {} and baton {}", request, described(nginx),
                              described(baton)));
  }

  const Routes theirs_;
  Routes& ours_;
  const Match& client_;
  Context& context_;
  std::optional<TrialServer> server_;  // For `ours_` as they are.
  std::map<const Directive*, std::string> differences_;
};

}  // namespace

Routes checked(const Routes& routes, Context& context) {
  Routes ours = with_onward_guards(routes, context);
  std::vector<Match> clients;
  for (const Route& route : routes) {
    const Match client{.headers = route.match.headers,
                       .header_exceptions = route.match.header_exceptions};
    if (route.kind == Kind::files && std::ranges::count(clients, client) == 0) {
      clients.push_back(client);
    }
  }
  const std::set<std::string> paths = sample_paths(routes, context);
  for (const Match& client : clients) Check(routes, ours, client, context).run(paths);
  return ours;
}

}  // namespace baton::nginx
