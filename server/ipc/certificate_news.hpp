#pragma once

#include <string>

#include "core/record.hpp"

namespace baton::ipc {

/// What the master tells workers about the ACME certificate of one name.
struct CertificateNews {
  /// The numbers are part of the protocol.
  enum class Stage {
    ordering = 0,    // An order is under way, and the CA may come for its challenge over HTTPS.
    validating = 1,  // An order is under way, and the CA needs no handshake for it.
    settled = 2,     // There is nothing more to wait for.
    gone = 3,        // The name, its certificate or its order has been dropped.
  };

  std::string host;
  Stage stage{};
  std::string chain_and_key;  // For a tenant. Those of `hosts` travel as credentials.

  void describe(Record& record) {
    record.field("host", host).field("stage", stage).field("text", chain_and_key);
  }
};

}  // namespace baton::ipc
