#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Properties that must hold for any input. libFuzzer drives them through tools/fuzz, and the unit
// tests through a few thousand seeded mutations.
namespace baton::fuzz {

struct Target {
  std::string name;
  void (*run)(std::string_view input);  // Throws std::logic_error if a property does not hold.
  std::vector<std::string> seeds;
};

std::vector<Target> forwarding_targets();
std::vector<Target> nginx_targets();
std::vector<Target> parser_targets();
/// Only for libFuzzer, since it needs the client of tools/http3.
std::vector<Target> quic_targets();
std::vector<Target> session_targets();

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

}  // namespace baton::fuzz
