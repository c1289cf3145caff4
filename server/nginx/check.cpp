#include "server/nginx/check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/load.hpp"
#include "config/placeholders.hpp"
#include "core/text.hpp"
#include "server/http/locations.hpp"
#include "server/http/responder.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/route_index.hpp"
#include "server/nginx/writer.hpp"

namespace baton::nginx {
namespace {

constexpr const char* sample_host = "example.com";
constexpr std::size_t max_redirects = 10;  // As in nginx.

/// Some paths for each route that leads to files. "_" stands for any name.
std::set<std::string> sample_paths(const Routes& routes) {
  std::set<std::string> paths;
  for (const Route& route : routes) {
    if (route.status != 0) continue;
    const std::string& start = route.match.known_prefix();
    const std::string folder = start.substr(0, start.rfind('/') + 1);
    paths.insert({start, folder, folder.substr(0, folder.size() - 1)});
    if (route.match.is_exact) continue;
    for (const char* name : {"_", "/", "_/", "_.html", "_.css", "_.js", "_.png"}) {
      paths.insert(start + name);
    }
  }
  // baton serves no hidden path, and neither server sees a path that is not normalised.
  std::erase_if(paths, [](const std::string& path) {
    return !is_plain_path(path) || path.find("/.") != path.npos;
  });
  return paths;
}

/// An imaginary disk with at most one file, and the folders above it.
struct Disk {
  std::string file;

  bool has_folder(const std::string& path) const {
    return file.starts_with(path.ends_with('/') ? path : path + '/');
  }
};

struct Reply {
  static constexpr int forwarded = 0;

  int status = 404;
  bool has_file = false;  // Whether the body is the disk's file.
  std::string fields;

  std::string text() const {
    if (status == forwarded) return "from a backend";
    return std::to_string(status) + (has_file ? " with that file" : "");
  }
};

/// One request on its way through the routes, as in nginx.
class Journey {
 public:
  Journey(const RouteIndex& routes, const std::string& path, const Disk& disk)
      : routes_(routes), disk_(disk) {
    visit(path, [](const Route&) { return true; });
    if (last == nullptr || !last->error_pages.contains(reply.status)) return;
    const Reply error = reply;
    go_to(last->error_pages.at(error.status), path);
    if (reply.has_file || reply.status == 404) reply.status = error.status;
  }

  Reply reply;
  const Route* first = nullptr;
  const Route* last = nullptr;
  const Directive* step = nullptr;  // The last that sent the request on to another path.
  std::set<std::string> sought;     // The files that would have made a difference.

 private:
  template <class Applies>
  void visit(const std::string& path, const Applies& applies) {
    const std::vector<const Route*> takers =
        routes_.overlapping({.prefix = path, .is_exact = true});
    const auto found =
        std::ranges::find_if(takers, [&](const Route* each) { return applies(*each); });
    reply = {};
    if (found == takers.end() || ++visits_ > max_redirects) return;
    const Route* route = last = *found;
    if (visits_ == 1) first = last;
    if (visits_ == 1 && route->is_internal) return;
    if (route->status != 0) {
      reply.status = route->status;
    } else if (route->outcome == Outcome::forward) {
      reply.status = Reply::forwarded;
    } else if (route->outcome == Outcome::rewrite) {
      go_to(*route->next, path);
    } else {
      route->tries.empty() ? serve(path) : try_files(path);
    }
  }

  void go_to(const Target& target, const std::string& from) {
    const Route* source = last;
    step = target.origin != nullptr ? target.origin : step;
    // A rewrite does not go back to the server's own directives, as the other steps do.
    const bool rewrites = source->outcome == Outcome::rewrite;
    const bool goes_on = rewrites && source->precedes_locations && step->args.size() < 3;
    visit(filled_in(target.text, from), [&](const Route& route) {
      return !route.match.is_by_request_uri &&
             (!rewrites || !route.precedes_locations || (goes_on && &route > source));
    });
  }

  void try_files(const std::string& asked) {
    for (const Target& target : last->tries) {
      step = target.origin;
      if (last->tries.size() == 1 && step->name == "rewrite")
        return serve(filled_in(target.text, asked));
      const bool wants_folder = target.text.ends_with('/');
      const std::string path =
          filled_in(target.text.substr(0, target.text.size() - (wants_folder ? 1 : 0)), asked);
      if (wants_folder && !last->index.empty()) has_file(path + '/' + last->index.front());
      if (wants_folder ? disk_.has_folder(on_disk(path)) : has_file(path)) return serve(path);
    }
    if (last->backend) reply.status = Reply::forwarded;
    if (last->next) go_to(*last->next, asked);
  }

  void serve(const std::string& path) {
    if (!path.ends_with('/')) {
      reply.has_file = has_file(path);
      reply.status = reply.has_file ? 200 : disk_.has_folder(on_disk(path)) ? 301 : 404;
      return;
    }
    for (const std::string& name : last->index) {
      if (has_file(path + name)) return go_to({"{path}" + name}, path);
    }
  }

  bool has_file(const std::string& path) {
    // Names that are made from a missing fallback or error page are not worth a trial.
    const bool is_new = visits_ == 1 || sought_by_ < visits_;
    if (is_new && !path.ends_with('/')) sought.insert(on_disk(path));
    sought_by_ = visits_;
    return disk_.file == on_disk(path);
  }

  std::string on_disk(const std::string& path) const {
    const std::size_t mounted = std::min(last->root.mount.size(), path.size());
    return filled_in(last->root.path + "{path}", path.substr(mounted));
  }

  std::string filled_in(const std::string& text, const std::string& path) const {
    std::string result;
    config::expand(text, result, [&](std::string_view name) {
      result += name == "host"   ? sample_host
                : name == "path" ? std::string_view(path)
                                 : last->captures->regex.capture(path, name);
    });
    http::make_normal(result);
    return result;
  }

  const RouteIndex& routes_;
  const Disk& disk_;
  std::size_t visits_ = 0;
  std::size_t sought_by_ = 0;
};

/// baton, serving one site that has no passwords, addresses or rates.
class TrialServer final : http::Services {
 public:
  explicit TrialServer(const std::string& text)
      : config_(config::parse({.folder = "/", .text = text})) {
    hosts_.add(site_);
    file_->content = make_piece("x").content;
    file_->size = 1;
  }

  Reply ask(const std::string& path, const Disk& disk) {
    disk_ = disk;
    const std::string target = http::encode_path(path);
    http::Request request;
    request.set_method("GET");
    request.target = target;
    request.host = sample_host;
    request.accept = "text/html";
    http::RequestContext context;
    const http::Response* ready = responder_.respond(request, hosts_, 0, context);
    if (ready == nullptr) return {Reply::forwarded};
    const http::Response& response = *ready;
    const bool has_file = !response.body.empty() && response.body.front().content == file_->content;
    return {response.status, has_file, response.fields};
  }

 private:
  using Found = http::Found;

  Found find(const http::Lookup& lookup, Wait&) override {
    std::string path = lookup.root.path + std::string(lookup.path);
    http::make_normal(path);
    if (path == disk_.file) return {Found::Kind::file, file_};
    return {disk_.has_folder(path) ? Found::Kind::folder : Found::Kind::missing};
  }
  Found list(const http::Lookup&, const http::FolderView&, Wait&) override { return {}; }
  http::FoundRules find_rules(const config::Root&, Wait&) override { return {}; }
  Found encode(const http::Lookup&, const std::shared_ptr<const http::File>&,
               const http::AcceptedCodings&, Wait&) override {
    return {};
  }
  std::unique_ptr<http::Relay> forward(const http::Inquiry&, const http::Rules&,
                                       std::string_view) override {
    return nullptr;
  }
  const config::Users& users(const config::SecretFile&) override { return nobody_; }
  http::Login log_in(const config::Users&, std::string_view, Wait&) override { return {}; }
  std::string key_authorization(std::string_view, std::string_view,
                                http::RequestContext&) override {
    return {};
  }
  http::ClientCheck check_client(const http::RequestContext&) override { return {}; }
  bool certificate_covers(const http::Site&, std::string_view) override { return true; }
  Duration charge(std::uint64_t, const config::Rate&, const IpAddress&) override { return {}; }

  config::Config config_;
  http::Site site_{config_.sites.front(), 0};
  http::HostTable hosts_;
  http::Responder responder_{*this};
  config::Users nobody_;
  std::shared_ptr<http::File> file_ = std::make_shared<http::File>();
  Disk disk_;
};

/// A header that only one of the servers sends with the file, or empty.
std::string odd_header(const Journey& nginx, const Reply& baton) {
  if (!baton.has_file || !nginx.last->overlays.empty()) return "";
  for (const Route* route : {nginx.last, nginx.first}) {
    for (const Header& header : route->headers) {
      const std::string name = lower_case(header.name);
      const bool is_kept_from_errors = !header.is_always || name == "cache-control";
      if (is_among(name, "content-type vary x-content-type-options") ||
          (baton.status != 200 && (is_kept_from_errors || route != nginx.last))) {
        continue;
      }
      const bool is_sent = baton.fields.find(header.name + ": " + header.value + '\r') != name.npos;
      const bool is_odd =
          route == nginx.last ? !is_sent : is_sent && !find_header(nginx.last->headers, name);
      if (is_odd) return header.name;
    }
  }
  return "";
}

/// How the replies differ, or empty.
std::string difference(const Journey& nginx, const Reply& baton) {
  if (nginx.reply.text() != baton.text()) {
    return fmt::format("nginx answers {} and baton {}", nginx.reply.text(), baton.text());
  }
  const std::string header = odd_header(nginx, baton);
  return header.empty() ? "" : "baton differs in the header " + header;
}

void try_path(const std::string& path, const RouteIndex& routes, TrialServer& server,
              Report& report) {
  // A route for /a/** also takes /a, as the manual says.
  const Match folder{path + '/'};
  const auto is_its_folder = [&](const Route* route) {
    return route->match.prefix == folder.prefix;
  };
  std::set<std::string> files = Journey(routes, path, {}).sought;
  files.insert("");
  for (const std::string& file : files) {
    if (file.find("/.", file.rfind('/')) != file.npos) continue;  // baton hides it.
    const Disk disk{file};
    const Journey nginx(routes, path, disk);
    if (nginx.last == nullptr || nginx.last->obstacle != nullptr) continue;
    const Reply baton = server.ask(path, disk);
    const std::string how = difference(nginx, baton);
    const bool is_mild = baton.status == Reply::forwarded ||
                         (nginx.reply.has_file && (!baton.has_file || file.ends_with(path)));
    if (how.empty() || (is_mild && std::ranges::any_of(routes.overlapping(folder), is_its_folder)))
      continue;
    report.differs(
        nginx.step != nullptr ? *nginx.step : nginx.first->origin(),
        fmt::format("for {}{}{}, {}", path, file.empty() ? "" : ", if there is only ", file, how));
  }
}

}  // namespace

void report_differences(Routes routes, Context& context) {
  // The samples come from a client that passes every guard. A server may have thousands of fixed
  // redirects, which need no trial.
  std::erase_if(routes, [](const Route& route) {
    const bool is_fixed = !route.redirect.empty() && !contains(route.redirect, '{');
    return route.match.has_headers() || (is_fixed && !route.takes_all());
  });
  for (Route& route : routes) route.access = {};
  Node document;
  put(document, "site", config::array_node({write_site(routes, context)}));
  TrialServer server(config::print_document(document));
  const RouteIndex index(routes);
  for (const std::string& path : sample_paths(routes)) {
    context.count_case();
    try_path(path, index, server, context.report);
  }
}

}  // namespace baton::nginx
