#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/content.hpp"
#include "server/http/fields.hpp"
#include "server/http/relay.hpp"

namespace baton::http {

/// A reply in a form that suits any protocol. It is meant to be reused, to keep its capacity.
struct Response {
  int status = 0;
  FieldFormat format = FieldFormat::text;
  std::string fields;  // Ready for the wire, in that format.
  std::vector<Piece> body;
  Relay* relay = nullptr;  // If the body is to come from a backend. The request's context owns it.
  std::uint64_t bytes_per_second = 0;  // The pace of the body; 0 for no limit.

  void add_fields(const FieldBlock& block) { fields += block.bytes(format); }
  void add_field(std::string_view name, std::string_view value);
  void add_field(std::string_view name, std::uint64_t value);
  std::uint64_t body_size() const;
};

/// "Not Found" for 404. Empty for a rare status, as RFC 9112 §4 allows.
std::string_view reason_phrase(int status);

}  // namespace baton::http
