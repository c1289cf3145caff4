#pragma once

#include <ctime>
#include <map>
#include <string>

#include "server/deploy/families.hpp"

// The compressed forms, deltas and records in a release's data folders.

namespace baton::deploy {

/// Shares with `release` the compressed forms of one file that `from` has. Returns whether any.
bool share_compressed(const Release& from, const Release& release, const std::string& stem);

/// Gives each of a new release's own files its compressed forms, and each immutable one its record.
void store_forms(const Release& release, const Immutables& immutables, const Release& live,
                 const timespec& date);

/// The size of a file's brotli form or, without one, of the file.
std::uint64_t compressed_size(const Release& release, const std::string& path);

/// Makes the delta from each file that `release` keeps to its successor. Returns, by successor, the
/// size of the one that a visitor of the live release would get.
std::map<std::string, std::uint64_t> store_deltas(const Release& release, const Families& families,
                                                  const Release& live,
                                                  const Families& live_families);

}  // namespace baton::deploy
