#include "server/ipc/configuration.hpp"

namespace baton::ipc {

RecordWriter Binding::to_record() const {
  RecordWriter record;
  record.text("configured", configured.text()).text("bound", bound.text());
  return record.count("purpose", static_cast<std::uint64_t>(purpose));
}

Binding Binding::from_record(const RecordReader& record) {
  return {resolve_address(record.text("configured")).at(0),
          resolve_address(record.text("bound")).at(0),
          static_cast<config::Purpose>(record.count("purpose"))};
}

RecordWriter Configuration::to_record() const {
  RecordWriter record;
  record.text("config", text).count("buffer memory", memory.buffers);
  record.count("cache size", memory.cache).count("log memory", memory.logs);
  record.text("acme thumbprint", acme_thumbprint);
  for (const Binding& binding : bindings) record.record("binding", binding.to_record());
  for (const auto& [written, addresses] : resolved) {
    for (const SocketAddress& address : addresses) {
      record.record("resolved",
                    RecordWriter().text("written", written).text("address", address.text()));
    }
  }
  for (const std::uint64_t slot : site_slots) record.count("site slot", slot);
  return record;
}

Configuration Configuration::from_record(const RecordReader& record) {
  Configuration made{.text = std::string(record.text("config")),
                     .site_slots = record.counts("site slot"),
                     .memory = {record.count("cache size"), record.count("buffer memory"),
                                record.count("log memory")},
                     .acme_thumbprint = std::string(record.text("acme thumbprint"))};
  for (const RecordReader& binding : record.records("binding")) {
    made.bindings.push_back(Binding::from_record(binding));
  }
  for (const RecordReader& name : record.records("resolved")) {
    made.resolved[std::string(name.text("written"))].push_back(
        resolve_address(name.text("address")).at(0));
  }
  return made;
}

}  // namespace baton::ipc
