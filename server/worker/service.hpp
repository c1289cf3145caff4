#pragma once

#include <optional>

#include "core/memory_budget.hpp"
#include "core/shared_memory.hpp"
#include "server/access/passwords.hpp"
#include "server/access/rate_table.hpp"
#include "server/files/body_reader.hpp"
#include "server/files/encoder.hpp"
#include "server/files/linux_file_system.hpp"
#include "server/files/lister.hpp"
#include "server/files/rule_store.hpp"
#include "server/http/responder.hpp"
#include "server/net/application.hpp"
#include "server/observe/access_log.hpp"
#include "server/observe/status_pages.hpp"
#include "server/proxy/forwarder.hpp"
#include "server/tls/context.hpp"
#include "server/worker/acme_certificates.hpp"
#include "server/worker/compiled_config.hpp"
#include "server/worker/keyring.hpp"

namespace baton::worker {

/// Answers and accounts for the requests of all of a worker's connections.
class Service final : Pinned, public net::Application, http::Services {
 public:
  using Client = net::Client;

  /// What it keeps through all configs.
  struct Resources {
    ipc::WorkerStats& stats;
    SharedMemory rates;
    SharedMemory ticket_keys;
    int master;  // The channel to it.
    std::size_t max_open_files;
    proxy::Forwarder::StartConnector start_connector;
  };

  /// It serves nothing until use() is called.
  Service(EventLoop& loop, Resources resources);

  /// Its credentials must have come. `site_stats` has room for the sites of all configs so far.
  void use(const std::shared_ptr<CompiledConfig>& compiled, SharedMemory site_stats);
  const config::Config& config() const { return compiled_->config; }
  /// Call this once the master too has made the config current, since it starts the connector.
  void connect_backends() { forwarder_.connect(); }
  void update_credentials(const ipc::Credentials& changed);

  http::Response* respond(http::Exchange& exchange, const Client& client, Waker& waker) override;
  http::Response& refuse(http::Exchange& exchange, const Client& client, int status) override;
  void finish(const http::Exchange& exchange, const Client& client,
              std::uint64_t bytes_sent) override;
  std::unique_ptr<http::BodySource> open_body(const Piece& piece, const Client& client,
                                              Waker& waker) override {
    return body_reader_.open(piece, waker, client.address);
  }

  tls::Context& tls() { return tls_; }
  AcmeCertificates& acme() { return acme_; }
  observe::AccessLog& access_log() { return access_log_; }
  const files::ChangeQueue& changes() const { return changes_; }
  const MemoryBudget& memory() const { return memory_; }
  bool take_descriptor_shortage() {
    const bool of_files = files_.take_shortage();
    return forwarder_.take_shortage() || of_files;
  }
  /// Copies the figures that are kept elsewhere to where the master sees them.
  void publish_stats();
  void set_why_unready(std::string reason) { status_pages_.set_why_unready(std::move(reason)); }
  void free_caches();

 private:
  http::Found find(const http::Lookup& lookup, Wait& wait) override {
    return files_.find(lookup, wait);
  }
  http::Found list(const http::Lookup& lookup, const http::FolderView& view, Wait& wait) override {
    return lister_.list(lookup, view, wait);
  }
  http::FoundRules find_rules(const config::Root& root, Wait& wait) override {
    return rules_.find(root, wait);
  }
  http::Found encode(const http::Lookup& lookup, const std::shared_ptr<const http::File>& original,
                     const http::AcceptedCodings& accepted, Wait& wait) override {
    return encoder_.encode(lookup, original, accepted, wait);
  }
  std::unique_ptr<http::Relay> forward(const http::Inquiry& inquiry, const http::Rules& rules,
                                       std::string_view target) override {
    return forwarder_.forward(inquiry, rules, target);
  }
  const config::Users& users(const config::SecretFile& file) override {
    return keyring_.users(file);
  }
  http::Login log_in(const config::Users& users, std::string_view authorization,
                     Wait& wait) override {
    return passwords_.log_in(users, authorization, wait);
  }
  std::string key_authorization(std::string_view host, std::string_view token,
                                http::RequestContext& context) override;
  http::ClientCheck check_client(const http::RequestContext& context) override;
  bool certificate_covers(const http::Site& site, std::string_view host) override {
    const tls::Certificate* certificate = site.config.uses_acme()
                                              ? acme_.of_hosts(site.config, host)
                                              : keyring_.certificate(site.config.tls.value());
    return certificate != nullptr && certificate->covers(host);
  }
  Duration charge(std::uint64_t rule_id, const config::Rate& rate,
                  const IpAddress& client) override {
    return rates_.charge(rule_id, rate, client, steady_now());
  }

  http::Response* decide(http::Exchange& exchange, const Client& client);
  void update_policy();
  void start(http::Exchange& exchange, const Client& client) const;

  EventLoop& loop_;
  Resources resources_;
  std::shared_ptr<const CompiledConfig> compiled_;
  std::optional<SharedMemory> site_stats_;
  Keyring keyring_;
  tls::Context tls_;
  access::RateTable rates_;
  MemoryBudget memory_{0};
  files::ChangeQueue changes_;
  files::WatchTree watches_;
  files::LinuxFileSystem file_system_;
  files::Disks disks_;
  files::BodyReader body_reader_;
  files::FileCache cache_;
  files::Store files_;
  AcmeCertificates acme_{loop_, keyring_, files_, resources_.master};
  files::Encoder encoder_;
  files::Lister lister_;
  files::RuleStore rules_;
  access::Passwords passwords_;
  proxy::Forwarder forwarder_{loop_, resources_.stats, memory_, resources_.start_connector};
  http::Responder responder_;
  observe::StatusPages status_pages_;
  observe::AccessLog access_log_{loop_, resources_.stats[ipc::Total::lost_log_lines]};
};

}  // namespace baton::worker
