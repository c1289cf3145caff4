#pragma once

#include "server/files/store.hpp"

namespace baton::files {

/// Reads and renders folders in a pool of its own. A listing is made afresh for each turn that
/// asks, because a folder's timestamps do not show changes to its files.
class Lister : Pinned {
 public:
  Lister(EventLoop& loop, Store& store);

  http::Found list(const http::Lookup& lookup, const http::FolderView& view, Wait& wait);

 private:
  Store& store_;

  SharedJobs jobs_;
};

}  // namespace baton::files
