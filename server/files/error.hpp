#pragma once

#include <cstdint>
#include <string>

#include "server/http/file.hpp"

namespace baton::files {

/// Why a file could not be had. It is false if nothing went wrong.
struct Error {
  enum class Kind : std::uint8_t {
    none,
    would_block,   // Only a thread may try this.
    not_found,     // Nothing has that name.
    not_servable,  // A device, a secret, a loop of links, a name that is too long...
    outside_root,  // A link leads there.
    denied,
    changed,  // While it was being read.
    no_descriptors,
    no_memory,
    io,
  };

  static Error from_errno(int number);

  explicit operator bool() const { return kind != Kind::none; }
  /// What a request for the file is told.
  http::Found::Kind outcome() const;
  /// As http::Found::reason.
  std::string_view reason() const;
  /// For the log.
  std::string text() const;

  Kind kind = Kind::none;
  int number = 0;  // The errno value, if there was one.
};

}  // namespace baton::files
