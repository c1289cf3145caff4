#pragma once

#include "config/config.hpp"

namespace baton::config {

struct Htpasswd {
  Users users;
  std::vector<std::string> warnings;  // As "FILE:LINE: what".
  std::string error;                  // If the whole file is of no use.
};

/// Reads lines of "name:hash". A line that cannot be used gets a warning and admits nobody.
/// Only the first line for a name counts, as in nginx and Apache, even if it locks the user out.
Htpasswd parse_htpasswd(const std::string& path, std::string_view text);

}  // namespace baton::config
