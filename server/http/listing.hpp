#pragma once

#include "server/http/inquiry.hpp"
#include "server/http/services.hpp"

namespace baton::http {

/// The listing that a request for a folder asks for: a page or JSON, in the order of its query.
/// Entries that are hidden, or guarded more than the folder is, are left out.
/// The view refers to `inquiry`, but the functions that it makes do not.
FolderView listing_view(const Inquiry& inquiry);

}  // namespace baton::http
