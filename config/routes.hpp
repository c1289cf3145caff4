#pragma once

#include "config/config.hpp"
#include "config/table.hpp"

namespace baton::config {

/// The per-path keys of a site's own table, as a route for every path.
Route read_site_settings(Table& table);

Route read_route(Table& table);

}  // namespace baton::config
