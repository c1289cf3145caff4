#pragma once

#include <ctime>

#include "server/deploy/immutables.hpp"

namespace baton::deploy {

/// Gives `release` the immutable files of the live one that it lacks, for the tabs that are open,
/// in place of any that it kept before. None is served after `until`. It writes the manifest.
/// Returns the files that it left out because they would have lost a guard.
std::set<std::string> keep_files(Release& release, const Release& live,
                                 const Immutables& live_immutables, std::time_t until);

}  // namespace baton::deploy
