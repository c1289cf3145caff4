#pragma once

#include <map>
#include <set>
#include <string>

#include "server/deploy/immutables.hpp"

namespace baton::deploy {

/// A release, and the live one that it is to replace.
struct Change {
  Release release;
  Release live;
  Immutables immutables;
  Immutables live_immutables;
  std::map<std::string, std::uint64_t> delta_sizes;  // As store_deltas() gives them.
  std::set<std::string> unguarded;                   // As keep_files() gives them.
};

/// With its line end, and without any control character that a file's name has brought in.
std::string report_line(std::string_view text);
std::string format_moment(std::time_t time);

/// `written` are the files whose content the live release does not have.
std::string describe_deploy(const Change& change, const std::set<std::string>& written);
std::string describe_rollback(const Change& change);

}  // namespace baton::deploy
