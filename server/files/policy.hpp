#pragma once

#include "config/media_types.hpp"
#include "server/files/secrets.hpp"

namespace baton::files {

/// What the config says about all roots. It refers to nothing in the config, so jobs can share it.
struct Policy {
  static Policy of(const config::Config& config, Secrets secrets);

  config::MediaTypes media_types;
  Secrets secrets;
  /// Guards go by names, so where there are any, a file's true spelling must be known.
  bool has_guards = false;
};

}  // namespace baton::files
