#include "server/master/metrics.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/escape.hpp"
#include "server/version.hpp"

namespace baton::master {
namespace {

using ipc::Total;

/// One byte that is not UTF-8 would make Prometheus drop the whole scrape.
std::string label(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text, SIZE_MAX)) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}
class Page {
 public:
  void start(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  template <class Number>
  void sample(std::string_view suffix, Number value) {
    text += fmt::format("{}{} {}\n", name_, suffix, value);
  }

  void single(std::string_view name, std::string_view help, std::uint64_t value) {
    start(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample("", value);
  }

  std::string text;

 private:
  std::string_view name_;
};

double seconds(std::uint64_t microseconds) {
  return static_cast<double>(microseconds) / 1e6;
}

void add_histogram(Page& page, std::span<const std::uint64_t> buckets, std::uint64_t sum) {
  page.start("baton_request_duration_seconds", "histogram",
             "From a request's head to the last byte of its reply.");
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < ipc::duration_bounds.size(); ++i) {
    page.sample(fmt::format("_bucket{{le=\"{}\"}}", seconds(ipc::duration_bounds.at(i))),
                count += buckets[i]);
  }
  page.sample("_bucket{le=\"+Inf\"}", count += buckets.back());
  page.sample("_sum", seconds(sum));
  page.sample("_count", count);
}

void add_closes(Page& page, std::string_view name, std::string_view help,
                std::span<const std::uint64_t> counts) {
  page.start(name, "counter", help);
  for (std::size_t i = 0; i < ipc::close_reasons.size(); ++i) {
    page.sample(fmt::format("{{reason=\"{}\"}}", ipc::close_reasons.at(i).name), counts[i]);
  }
}

}  // namespace

std::string render_health(const config::Config& config, const Credentials& credentials,
                          const RootFaults& root_faults,
                          const std::vector<acme::Manager::State>& orders) {
  // Sites can have the same name, and a set of labels may appear only once.
  std::map<std::string, std::time_t> expiries;
  std::set<std::string> missing_roots;
  for (const config::Site& site : config.sites) {
    const auto labels = [&](std::string_view key, std::string_view path) {
      return fmt::format(R"({{site="{}",{}="{}"}})", site.name(), key, label(path));
    };
    for (const config::Tls& pair : site.pairs()) {
      const std::time_t expiry = credentials.validity_of(pair).not_after;
      if (expiry != 0) expiries[labels("certificate", pair.certificate.path)] = expiry;
    }
    if (site.has_tenant_certificates() && !orders.empty() && orders.back().tenants_expiry != 0) {
      expiries[labels("certificate", "{host}")] = orders.back().tenants_expiry;
    }
    for (const config::Route& route : site.routes) {
      if (route.root && root_faults.contains(*route.root))
        missing_roots.insert(labels("root", *route.root));
    }
  }
  Page page;
  page.single("baton_faulty_credentials", "Certificates and password files that cannot be used.",
              credentials.faults().size());
  page.start("baton_certificate_expiry_timestamp_seconds", "gauge", "When a certificate expires.");
  for (const auto& [labels, time] : expiries) page.sample(labels, time);
  page.start("baton_acme_failures", "gauge", "Orders that have failed in a row.");
  for (const auto& [site, state, sentence, attempts, expiry] : orders) {
    page.sample(
        fmt::format(R"({{site="{}",state="{}",error="{}"}})", site, state, label(attempts.error)),
        attempts.failures);
  }
  page.start("baton_missing_roots", "gauge", "Roots that the workers cannot enter.");
  for (const std::string& labels : missing_roots) page.sample(labels, 1);
  return page.text;
}

std::vector<std::uint64_t> Metrics::slots_for(const config::Config& config) {
  std::map<std::string, std::uint64_t> by_name;
  for (const Site& site : sites_) by_name.emplace(site.name, by_name.size());
  std::vector<std::uint64_t> slots;
  for (const config::Site& site : config.sites) {
    const auto [entry, is_new] = by_name.try_emplace(site.name(), sites_.size());
    if (is_new) sites_.push_back({site.name()});
    slots.push_back(entry->second);
  }
  return slots;
}

void Metrics::add_totals(const ipc::WorkerStats& stats, std::span<const ipc::SiteStats> sites) {
  for (std::size_t i = 0; i < totals_.size(); ++i) totals_[i] += stats.totals[i].get();
  for (std::size_t i = 0; i < durations_.size(); ++i) {
    durations_[i] += stats.durations[i].get();
  }
  for (std::size_t what = 0; what < closes_.size(); ++what) {
    for (std::size_t i = 0; i < ipc::max_close_reasons; ++i) {
      closes_[what][i] += stats.closes[what][i].get();
    }
  }
  constexpr int shift = ipc::SiteStats::status_shift;
  for (std::size_t i = 0; i < std::min(sites.size(), sites_.size()); ++i) {
    if (sites[i].statuses.front().get() == 0) continue;
    Site& site = sites_[i];
    site.bytes += sites[i].bytes.get();
    for (const ipc::Counter& counter : sites[i].statuses) {
      const std::uint64_t packed = counter.get();
      if (packed != 0) site.requests[packed >> shift] += packed & ((1ULL << shift) - 1);
    }
  }
}

void Metrics::add_gauges(const ipc::WorkerStats& stats) {
  ++workers_;
  open_connections_ += stats.open_connections.get();
  cache_bytes_ += stats.cache_bytes.get();
}

std::string Metrics::render() const {
  Page page;
  page.start("baton_build_info", "gauge", "The master's version.");
  page.sample(fmt::format("{{version=\"{}\"}}", version), 1);
  page.start("baton_requests_total", "counter", "Requests answered.");
  for (const Site& site : sites_) {
    for (const auto& [status, count] : site.requests) {
      page.sample(fmt::format(R"({{site="{}",status="{}"}})", site.name, status), count);
    }
  }
  page.start("baton_sent_bytes_total", "counter", "Body bytes sent.");
  for (const Site& site : sites_) {
    if (!site.requests.empty()) page.sample(fmt::format("{{site=\"{}\"}}", site.name), site.bytes);
  }
  add_histogram(page, durations_, total(Total::duration_microseconds));
  page.single("baton_open_connections", "Connections open now.", open_connections_);
  page.single("baton_connections_total", "Connections accepted.", total(Total::connections));
  page.single("baton_evicted_connections_total", "Connections closed to make room.",
              total(Total::evictions));
  add_closes(page, "baton_closed_connections_total", "Connections that baton ended.", closes_[0]);
  add_closes(page, "baton_closed_streams_total", "HTTP/2 and HTTP/3 streams that baton ended.",
             closes_[1]);
  page.single("baton_cache_hits_total", "Files found in the cache.", total(Total::cache_hits));
  page.single("baton_cache_misses_total", "Files loaded from disk.", total(Total::cache_misses));
  page.single("baton_cache_bytes", "Memory that the caches use.", cache_bytes_);
  page.single("baton_compressions_total", "Files compressed.", total(Total::compressions));
  page.start("baton_backend_failures_total", "counter",
             "Forwarded requests that a backend failed.");
  page.sample(R"({reason="unreachable"})", total(Total::backends_unreachable));
  page.sample(R"({reason="bad_reply"})", total(Total::bad_backend_replies));
  page.sample(R"({reason="timeout"})", total(Total::backend_timeouts));
  page.single("baton_lost_log_lines_total", "Lines that a log could not take.",
              total(Total::lost_log_lines));
  page.single("baton_workers", "Worker processes, draining ones too.", workers_);
  page.single("baton_worker_restarts_total", "Workers that died while serving.", worker_restarts);
  page.start("baton_reloads_total", "counter", "Reloads and upgrades.");
  page.sample("{result=\"ok\"}", reloads);
  page.sample("{result=\"failed\"}", failed_reloads);
  page.single("baton_credential_updates_total", "Changed certificates and password files applied.",
              credential_updates);
  return page.text;
}

void Metrics::describe(Record& record) {
  // These follow the layout of the workers' shared memory.
  const auto counters = [&](std::string_view name, std::span<std::uint64_t> values) {
    std::vector<std::uint64_t> saved(values.begin(), values.end());
    record.list(name, saved);
    std::copy_n(saved.begin(), std::min(saved.size(), values.size()), values.begin());
  };
  counters("total", totals_);
  counters("duration", durations_);
  counters("closed connections", closes_[0]);
  counters("closed streams", closes_[1]);
  record.field("reloads", reloads).field("failed reloads", failed_reloads);
  record.field("restarts", worker_restarts).field("credential updates", credential_updates);
  record.list("site", sites_);
}

}  // namespace baton::master
