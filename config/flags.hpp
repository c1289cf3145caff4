#pragma once

#include <string>
#include <vector>

#include "config/diagnostics.hpp"

namespace baton::config {

/// What the command line says when there is no config file. Empty means the default.
struct Flags {
  std::string folder;
  bool is_one_file = false;  // Then `folder` is that file.
  std::vector<std::string> listen;
  std::string workers;
  std::string user;
  std::string symlinks;
  bool spa = false;
  bool listing = false;
  bool cors = false;
  bool clean_urls = false;
  bool rule_files = false;
  /// Each is a path with no final slash, and its `proxy`.
  std::vector<std::pair<std::string, std::string>> proxies;
  bool hidden = false;
  bool quiet = false;

  std::string auth_user;
  std::string auth_password;
  bool password_is_made_up = false;

  bool tls = false;
  bool http3 = false;
  std::string certificate;
  std::string key;
  std::vector<std::string> domains;
  std::string email;

  bool operator==(const Flags&) const = default;
};

/// The config that the flags stand for.
Source source_from_flags(const Flags& flags);

}  // namespace baton::config
