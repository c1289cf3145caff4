#pragma once

#include <string>
#include <string_view>

#include "server/http/coding.hpp"

namespace baton::files {

/// Empty if the result would not be worth sending.
std::string compress(http::Coding coding, std::string_view bytes);

bool decompresses_to(http::Coding coding, std::string_view compressed, std::string_view expected);

}  // namespace baton::files
