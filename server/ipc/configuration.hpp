#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "core/record.hpp"
#include "server/ipc/memory_plan.hpp"

namespace baton::ipc {

/// An address of the config, and where it really is. They differ in the port if that was 0.
struct Binding {
  SocketAddress configured;
  SocketAddress bound;
  config::Purpose purpose{};

  RecordWriter to_record() const;
  static Binding from_record(const RecordReader& record);
};

/// All from which a worker builds its snapshot, whether it has just started or is reloading.
struct Configuration {
  std::string text;  // The effective config.
  std::vector<Binding> bindings;
  std::vector<std::uint64_t> site_slots;  // For each site, the place of its counters.
  MemoryPlan memory;
  std::string acme_thumbprint;  // Of the account key, which is all that a challenge needs.
  config::Resolved resolved;    // A confined worker cannot look up a name.

  RecordWriter to_record() const;
  static Configuration from_record(const RecordReader& record);
};

}  // namespace baton::ipc
