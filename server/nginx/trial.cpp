#include "server/nginx/trial.hpp"

#include "config/load.hpp"
#include "config/placeholders.hpp"
#include "server/http/locations.hpp"

namespace baton::nginx {
namespace {

using Kind = Route::Kind;

constexpr const char* sample_host = "example.com";

/// One request on its way through nginx's routes.
class Journey {
 public:
  Journey(const Routes& routes, const std::string& asked, Disk& disk)
      : routes_(routes), asked_(asked), disk_(disk), first_(route_for(asked, routes)) {}

  Reply run() {
    visit(first_, asked_);
    const Route* route = reply_.route;
    if (route == nullptr || !route->error_pages.contains(reply_.status)) return reply_;
    Reply error = reply_;
    redirects_ = 1;
    go_to(route->error_pages.at(error.status), asked_);
    if (!reply_.has_file && reply_.status == 404) return error;
    if (reply_.has_file) reply_.status = error.status;
    return reply_;
  }

 private:
  void visit(const Route* route, const std::string& path) {
    reply_.status = 404;
    if (route == nullptr || redirects_++ > max_redirects) return;
    reply_.route = route;
    if (route->is_internal && redirects_ == 1) return;
    for (const UriGuard& guard : route->uri_guards) {
      if (!first_->has_passed(guard) && guard.asked.takes(asked_)) reply_.stopped_by = &guard;
    }
    if (reply_.stopped_by != nullptr || route->status != 0) {
      reply_.status = route->status != 0 ? route->status : 403;
    } else if (route->kind == Kind::rewrite) {
      go_to(*route->next, path);
    } else if (route->tries.empty()) {
      serve(path);
    } else {
      try_files(path);
    }
  }

  void go_to(const Target& target, const std::string& from) {
    const Route& route = *reply_.route;
    const std::string path = filled_in(target.text, route, from);
    reply_.step = target.origin;
    const Route* next = route_for(path, routes_, true);
    // A rewrite does not go back to the server's own directives, as the other steps do.
    const bool goes_on = route.precedes_locations && target.origin->args.size() < 3;
    while (route.kind == Kind::rewrite && next != nullptr &&
           (!next->match.takes(path) || next->match.is_by_request_uri ||
            (next->precedes_locations && !(goes_on && next > &route)))) {
      next = next == &routes_.back() ? nullptr : next + 1;
    }
    visit(next, path);
  }

  void try_files(const std::string& asked) {
    const Route& route = *reply_.route;
    for (const Target& target : route.tries) {
      std::string path = filled_in(target.text, route, asked);
      reply_.step = target.origin;
      if (route.tries.size() == 1 && target.origin->name == "rewrite") return serve(path);
      if (target.text.ends_with('/')) {
        if (redirects_ == 1) disk_.missed.insert(on_disk(path) + "index.html");
        if (!asked.ends_with('/') || target.text != "{path}/") path.pop_back();
        if (disk_.has_folder(on_disk(path))) return serve(path);
      } else if (has_file(path)) {
        return serve(path);
      }
    }
    if (route.next) go_to(*route.next, asked);
  }

  void serve(const std::string& path) {
    if (!path.ends_with('/')) {
      reply_.has_file = has_file(path);
      reply_.status = reply_.has_file ? 200 : disk_.has_folder(on_disk(path)) ? 301 : 404;
      return;
    }
    for (const std::string& name : reply_.route->index) {
      if (!has_file(path + name)) continue;
      return visit(route_for(path + name, routes_, true), path + name);
    }
  }

  /// Names that are made from a missing fallback or error page are not worth a trial of their own.
  bool has_file(const std::string& path) {
    return redirects_ == 1 ? disk_.has_file(on_disk(path)) : disk_.file == on_disk(path);
  }

  std::string on_disk(const std::string& path) const {
    const Root& root = reply_.route->root;
    std::string file = filled_in(root.path, *reply_.route, path) +
                       path.substr(std::min(root.mount.size(), path.size()));
    http::make_normal(file);
    return file;
  }

  const Routes& routes_;
  const std::string& asked_;
  Disk& disk_;
  const Route* first_;
  std::size_t redirects_ = 0;
  Reply reply_;
};

config::Config config_with(const Node& site) {
  Node document;
  put(document, "site", config::array_node({site}));
  return config::parse({.folder = "/", .text = config::print_document(document)});
}

}  // namespace

bool Disk::has_file(const std::string& path) {
  if (!path.ends_with('/')) missed.insert(path);
  return path == file;
}

bool Disk::has_folder(const std::string& path) const {
  return file.starts_with(path.ends_with('/') ? path : path + '/');
}

const Route* route_for(const std::string& path, const Routes& routes, bool was_sent_on) {
  for (const Route& route : routes) {
    if (route.match.takes(path) && !(was_sent_on && route.match.is_by_request_uri)) return &route;
  }
  return nullptr;
}

std::string filled_in(const std::string& text, const Route& route, const std::string& path) {
  std::string result;
  config::expand(text, result, [&](std::string_view name) {
    if (name == "host") result += sample_host;
    if (name == "path") result += path;
    if (route.captures && name != "host" && name != "path") {
      result += route.captures->regex.capture(path, name);
    }
  });
  http::make_normal(result);
  return result;
}

Reply ask_nginx(const Routes& routes, const std::string& path, Disk& disk) {
  return Journey(routes, path, disk).run();
}

TrialServer::TrialServer(const Node& site) : config_(config_with(site)) {
  hosts_.add(site_);
  file_->content = make_piece("x").content;
  file_->size = 1;
}

Reply TrialServer::ask(const std::string& path, Disk& disk) {
  disk_ = &disk;
  const std::string target = http::encode_path(path);
  http::Request request;
  request.set_method("GET");
  request.target = target;
  request.host = sample_host;
  request.accept = "text/html";
  http::RequestContext context;
  const http::Response& response = *responder_.respond(request, hosts_, 0, context);
  const bool has_file = !response.body.empty() && response.body.front().content == file_->content;
  return {response.status, has_file, response.fields};
}

http::Found TrialServer::find(const http::Lookup& lookup, Wait&) {
  std::string path = lookup.root.path + std::string(lookup.path);
  http::make_normal(path);
  if (disk_->has_file(path)) return {Found::Kind::file, file_};
  return {disk_->has_folder(path) ? Found::Kind::folder : Found::Kind::missing};
}

}  // namespace baton::nginx
