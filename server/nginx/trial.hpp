#pragma once

#include <set>
#include <string>

#include "config/config.hpp"
#include "server/http/responder.hpp"
#include "server/nginx/route.hpp"

// Puts a request to nginx's routes and to baton's own responder, over an imaginary disk.
namespace baton::nginx {

constexpr std::size_t max_redirects = 10;  // In both servers.

/// A disk with at most one file, and the folders above it.
struct Disk {
  std::string file;
  std::set<std::string> missed;  // The files that would have made a difference.

  bool has_file(const std::string& path);
  bool has_folder(const std::string& path) const;
};

struct Reply {
  int status = 404;
  bool has_file = false;  // Whether the body is the disk's file.

  // Only baton's reply has this.
  std::string fields;
  // Only nginx's reply has these.
  const Route* route = nullptr;     // The last that the request came to.
  const Directive* step = nullptr;  // The last that sent it on to another path.
  const UriGuard* stopped_by = nullptr;
};

/// The first route that takes the path. For a request that was sent on, $request_uri is another.
const Route* route_for(const std::string& path, const Routes& routes, bool was_sent_on = false);
/// `text` with its placeholders filled in, for a request for `path`.
std::string filled_in(const std::string& text, const Route& route, const std::string& path);

Reply ask_nginx(const Routes& routes, const std::string& path, Disk& disk);

/// baton, serving one site that has no passwords, addresses or rates.
class TrialServer final : http::Backend {
 public:
  explicit TrialServer(const Node& site);

  Reply ask(const std::string& path, Disk& disk);

 private:
  using Found = http::Found;

  Found find(const http::Lookup& lookup, Wait&) override;
  Found list(const http::Lookup&, const http::FolderView&, Wait&) override { return {}; }
  http::FoundRules find_rules(const config::Root&, Wait&) override { return {}; }
  Found encode(const http::Lookup&, const std::shared_ptr<const http::File>&,
               std::span<const http::Coding>, Wait&) override {
    return {};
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
  Disk* disk_ = nullptr;
};

}  // namespace baton::nginx
