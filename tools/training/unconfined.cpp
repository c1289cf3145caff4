// Linked in place of the sandbox, this makes a baton whose workers can save a profile for the
// compiler. It is only for tools/train, and is never installed.

#include <string>

#include "server/worker/sandbox.hpp"

// GCC and ld give these their names.
extern "C" void __gcov_dump();
extern "C" [[noreturn]] void __real__exit(int status);

/// Workers end with _exit(), which skips the handler that saves the profile.
extern "C" [[noreturn]] void __wrap__exit(int status) {
  __gcov_dump();
  __real__exit(status);
}

std::string baton::worker::confine() {
  return "workers are NOT confined: this build is only for training the compiler";
}
