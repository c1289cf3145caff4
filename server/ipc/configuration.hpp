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

  void describe(Record& record) {
    record.field("configured", configured).field("bound", bound).field("purpose", purpose);
  }
};

/// All that a worker needs to compile a config, whether it has just started or is reloading.
struct Configuration {
  std::string text;  // The effective config.
  std::vector<Binding> bindings;
  std::vector<std::uint64_t> site_slots;  // For each site, the place of its counters.
  MemoryPlan memory;
  std::string acme_thumbprint;  // Of the account key, which is all that a challenge needs.
  std::string quic_key;         // For the tokens of QUIC.
  config::Resolved resolved;    // A confined worker cannot look up a name.

  void describe(Record& record) {
    record.field("config", text).list("binding", bindings).list("site slot", site_slots);
    record.field("cache size", memory.cache).field("buffer memory", memory.buffers);
    record.field("log memory", memory.logs).field("acme thumbprint", acme_thumbprint);
    record.field("quic key", quic_key);
    record.entries("resolved", resolved, [](Record& name, auto& written, auto& addresses) {
      name.field("written", written).list("address", addresses);
    });
  }
};

}  // namespace baton::ipc
