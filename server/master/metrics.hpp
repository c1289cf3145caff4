#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "server/ipc/stats.hpp"
#include "server/master/saved_state.hpp"

namespace baton::master {

/// The server's figures. The master keeps one with those of the workers that are gone, and adds the
/// living ones to a copy for each scrape, so no counter ever falls.
class Metrics {
 public:
  /// `site_names` are those of the worker's own config.
  void add_totals(const ipc::Stats& stats, const std::vector<std::string>& site_names);
  void add_gauges(const ipc::Stats& stats);

  /// In Prometheus's text format.
  std::string render() const;

  void save(StateWriter& state) const;
  void restore(StateReader& state);

  /// By site name and file. The master sets these for each generation.
  std::map<std::pair<std::string, std::string>, std::time_t> certificate_expiries;
  std::uint64_t reloads = 0;
  std::uint64_t failed_reloads = 0;
  std::uint64_t worker_restarts = 0;

 private:
  struct Site {
    std::uint64_t bytes = 0;
    std::map<std::uint64_t, std::uint64_t> requests;  // By status.
  };

  std::uint64_t total(ipc::Total which) const {
    return totals_.at(static_cast<std::size_t>(which));
  }

  std::map<std::string, Site> sites_;
  std::array<std::uint64_t, ipc::total_count> totals_{};
  std::array<std::uint64_t, ipc::duration_bounds.size() + 1> durations_{};
  std::array<std::array<std::uint64_t, ipc::max_close_reasons>, 2> closes_{};
  std::uint64_t workers_ = 0;
  std::uint64_t open_connections_ = 0;
  std::uint64_t cache_bytes_ = 0;
};

}  // namespace baton::master
