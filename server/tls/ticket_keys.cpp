#include "server/tls/ticket_keys.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/fd.hpp"

namespace baton::tls {

TimePoint TicketKeys::rotate_if_due(TimePoint now) {
  if (now < next_rotation_) return next_rotation_;
  checked(::getentropy(&keys_[(count_ + 1) % keys_.size()], sizeof(Key)), "getentropy");
  ++count_;
  return next_rotation_ = now + rotation_interval;
}

const TicketKeys::Key* TicketKeys::find(const unsigned char* name) const {
  const std::uint64_t count = count_;
  for (std::uint64_t age = 0; age < std::min(count, keys_in_use); ++age) {
    const Key& key = keys_[(count - age) % keys_.size()];
    if (std::equal(key.name.begin(), key.name.end(), name)) return &key;
  }
  return nullptr;
}

}  // namespace baton::tls
