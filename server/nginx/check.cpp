#include "server/nginx/check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/load.hpp"
#include "config/placeholders.hpp"
#include "core/text.hpp"
#include "server/http/locations.hpp"
#include "server/http/responder.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/writer.hpp"

namespace baton::nginx {
namespace {

constexpr const char* sample_host = "example.com";
constexpr std::size_t max_redirects = 10;  // As in nginx.

using Paths = std::set<std::string>;

std::string example_of(std::string_view regex);

std::string example_of_atom(std::string_view atom) try {
  if (atom.starts_with('(')) {
    const std::size_t start = atom.starts_with("(?") ? atom.find_first_of(":>)") + 1 : 1;
    return example_of(atom.substr(start, atom.size() - start - 1));
  }
  const config::Regex regex('^' + std::string(atom) + '$');
  for (const char c : "_z1" + std::string(atom) + "/-") {
    if (regex.matches({&c, 1})) return {c};
  }
  return "";
} catch (const std::invalid_argument&) {
  return "";  // It is a part of a longer escape, such as \x41.
}

/// A text that the regex is likely to match, from its first alternatives.
std::string example_of(std::string_view regex) {
  std::string text;
  while (!regex.empty() && regex.front() != '|') {
    const std::string_view atom = first_atom(regex);
    regex.remove_prefix(atom.size());
    std::string_view bounds = regex.starts_with('{') ? take_until(regex, '}').substr(1) : "1";
    const std::string example = example_of_atom(atom);
    for (auto count = parse_number(take_until(bounds, ',')).value_or(1); count > 0; --count) {
      text += example;
    }
    regex.remove_prefix(std::min(regex.find_first_not_of("*+?"), regex.size()));
  }
  return text;
}

std::string folder_above(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

/// Some paths for each route that leads to files, and their folders.
Paths sample_paths(const Routes& routes, Context& context) {
  // Each start is tried with each ending. "_" stands for any name, since few locations start so.
  Paths paths;
  Paths starts{"/", "/_/"};
  Paths endings{"", "_"};
  for (const Route& route : routes) {
    if (route.status != 0) continue;
    (route.match.is_exact ? paths : starts).insert(route.match.prefix);
    if (!route.match.prefix.ends_with('/') && !route.match.is_exact)
      starts.insert(route.match.prefix + '/');
    for (const PatternPointer& pattern : route.match.regexes) {
      const std::string example = example_of(pattern->text);
      const std::string path = (example.starts_with('/') ? "" : "/_") + example;
      starts.insert({path, folder_above(path)});
      endings.insert(path.substr(path.rfind('/') + 1));
    }
  }
  for (const std::string& start : starts) {
    for (const std::string& ending : endings) {
      context.count_case();
      paths.insert(start + ending);
    }
  }
  for (const std::string& path : Paths(paths)) {
    const std::string folder = folder_above(path);
    paths.insert({folder, folder.substr(0, folder.size() - 1)});
  }
  // baton serves no hidden path, and neither server sees a path that is not normalised.
  std::erase_if(paths, [](const std::string& path) {
    return path.empty() || path.find("//") != path.npos || std::ranges::any_of(path, is_control) ||
           (path.find("/.") != path.npos && !path.starts_with("/.well-known"));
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
  int status = 404;
  bool has_file = false;  // Whether the body is the disk's file.
  std::string fields;

  std::string text() const { return std::to_string(status) + (has_file ? " with that file" : ""); }
};

/// One request on its way through the routes, as in nginx.
class Journey {
 public:
  Journey(const Routes& routes, const std::string& path, const Disk& disk)
      : routes_(routes), disk_(disk) {
    visit(path, [](const Route&) { return true; });
    first = visited_.empty() ? nullptr : visited_.front();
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
    const auto route = std::ranges::find_if(
        routes_, [&](const Route& each) { return each.match.takes(path) && applies(each); });
    reply = {};
    if (route == routes_.end() || visited_.size() > max_redirects) return;
    visited_.push_back(last = &*route);
    if (route->is_internal && visited_.size() == 1) return;
    if (route->status != 0) {
      reply.status = route->status;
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
    const bool is_new = visited_.size() == 1 || sought_by_ < visited_.size();
    if (is_new && !path.ends_with('/')) sought.insert(on_disk(path));
    sought_by_ = visited_.size();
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

  const Routes& routes_;
  const Disk& disk_;
  std::vector<const Route*> visited_;
  std::size_t sought_by_ = 0;
};

/// baton, serving one site that has no passwords, addresses or rates.
class TrialServer final : http::Backend {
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
    const http::Response& response = *responder_.respond(request, hosts_, 0, context);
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
               std::span<const http::Coding>, Wait&) override {
    return {};
  }
  std::unique_ptr<http::Relay> forward(const http::Inquiry&, const http::Rules&,
                                       std::string_view) override {
    return nullptr;
  }
  const config::Users& users(const config::SecretFile&) override { return nobody_; }
  http::Login log_in(const config::Users&, std::string_view, Wait&) override { return {}; }
  std::string key_authorization(std::string_view, std::string_view) override { return {}; }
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
  if (nginx.step != nullptr && nginx.last->redirect.find("{path}") != std::string::npos) {
    return "the redirect after it has the new path for $request_uri";
  }
  if (nginx.reply.text() != baton.text()) {
    return fmt::format("nginx answers {} and baton {}", nginx.reply.text(), baton.text());
  }
  const std::string header = odd_header(nginx, baton);
  return header.empty() ? "" : "baton differs in the header " + header;
}

void try_path(const std::string& path, const Routes& routes, TrialServer& server, Report& report) {
  // A route for /a/** also takes /a, as the manual says.
  const auto is_its_folder = [&](const Route& route) { return route.match.prefix == path + '/'; };
  std::set<std::string> files = Journey(routes, path, {}).sought;
  files.insert("");
  for (const std::string& file : files) {
    if (file.find("/.", file.rfind('/')) != file.npos) continue;  // baton hides it.
    const Disk disk{file};
    const Journey nginx(routes, path, disk);
    if (nginx.last == nullptr || nginx.last->obstacle != nullptr) continue;
    const Reply baton = server.ask(path, disk);
    const std::string how = difference(nginx, baton);
    const bool is_mild = nginx.reply.has_file && (!baton.has_file || file.ends_with(path));
    if (how.empty() || (is_mild && std::ranges::any_of(routes, is_its_folder))) continue;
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
  for (const std::string& path : sample_paths(routes, context)) {
    try_path(path, routes, server, context.report);
  }
}

}  // namespace baton::nginx
