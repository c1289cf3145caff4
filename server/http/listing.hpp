#pragma once

#include <string_view>

#include "server/http/backend.hpp"
#include "server/http/request.hpp"
#include "server/http/site.hpp"
#include "server/http/target.hpp"

namespace baton::http {

/// The listing that a request for a folder asks for: a page or JSON, in the order of its query.
/// Entries that are hidden, or guarded more than the folder is, are left out.
/// The view refers to `site` and `target`, but the functions that it makes do not.
FolderView listing_view(const Site& site, const Request& request, const Target& target);

}  // namespace baton::http
