#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/table.hpp"

namespace baton::config {

Site read_site(Table& table, const std::vector<std::string>& default_listen);

/// Reports sites that would compete for the same requests.
void check_sites(const std::vector<Site>& sites, Diagnostics& diagnostics);

}  // namespace baton::config
