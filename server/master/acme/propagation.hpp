#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/address.hpp"

namespace baton::master::acme {

/// Waits for the record of a DNS challenge (RFC 8555 §8.4) to show at some resolvers. Only the
/// client knows its value, so any record counts that was not there when this was made.
class Propagation {
 public:
  /// Each resolver is "HOST:PORT", or a host alone. Throws if one cannot be looked up.
  Propagation(std::string_view host, const std::vector<std::string>& resolvers);

  /// Blocks until every resolver that answers has the record. After some minutes it gives up, and
  /// leaves the verdict to the CA, since a resolver may only have cached the record's absence.
  void wait() const;

 private:
  bool has_arrived() const;

  std::string name_;
  std::vector<SocketAddress> resolvers_;
  std::set<std::string> earlier_records_;
};

}  // namespace baton::master::acme
