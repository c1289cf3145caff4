#include <dlfcn.h>
#include <netdb.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "tests/fuzz/targets.hpp"

namespace {

/// BATON_FUZZ_TARGET names the target, and its seeds are written to the working folder.
baton::fuzz::Target choose_target() {
  const char* name = std::getenv("BATON_FUZZ_TARGET");
  for (const auto& targets : {baton::fuzz::forwarding_targets(), baton::fuzz::nginx_targets(),
                              baton::fuzz::parser_targets(), baton::fuzz::quic_targets(),
                              baton::fuzz::session_targets()}) {
    for (const baton::fuzz::Target& target : targets) {
      if (name == nullptr || target.name != name) continue;
      for (std::size_t i = 0; i < target.seeds.size(); ++i) {
        std::ofstream("seed" + std::to_string(i)) << target.seeds[i];
      }
      return target;
    }
  }
  throw std::invalid_argument("BATON_FUZZ_TARGET names no target");
}

baton::fuzz::Target chosen;

}  // namespace

/// Host names in a mutated config must not reach a resolver.
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* req,
                           addrinfo** pai) {
  addrinfo numeric = req != nullptr ? *req : addrinfo{};
  numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
  return reinterpret_cast<decltype(&getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"))(name, service,
                                                                                     &numeric, pai);
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  chosen = choose_target();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  chosen.run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
