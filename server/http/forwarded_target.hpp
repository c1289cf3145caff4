#pragma once

#include <string>
#include <vector>

#include "server/http/inquiry.hpp"

namespace baton::http {

/// The other paths that a backend may take the target's for. Some frameworks split at an encoded
/// slash or a backslash, and some drop what follows a semicolon. Nothing if such a reading has a
/// dot segment, which could lead anywhere.
std::optional<std::vector<std::string>> other_readings(const Target& target);

/// The path and query to ask the backend for. It has the segments that the guards saw, as the
/// client spelled them. Empty if a capture has made a dot segment.
std::string forwarded_target(const Inquiry& inquiry, const Rules& rules);

}  // namespace baton::http
