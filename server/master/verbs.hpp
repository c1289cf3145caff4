#pragma once

#include <array>
#include <string_view>

// What `baton -s` asks of a master. The words are part of the protocol.
namespace baton::master::verbs {

constexpr std::string_view reload = "reload";
constexpr std::string_view reopen = "reopen";
constexpr std::string_view renew = "renew";
constexpr std::string_view upgrade = "upgrade";
constexpr std::string_view quit = "quit";
constexpr std::string_view stop = "stop";
constexpr std::string_view status = "status";
inline constexpr std::array for_users{reload, reopen, renew, upgrade, quit, stop, status};

/// Tells a master from one before it that is still finishing its responses.
constexpr std::string_view is_serving = "is-serving";

}  // namespace baton::master::verbs
