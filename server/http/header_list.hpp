#pragma once

#include <string_view>
#include <vector>

#include "config/config.hpp"

namespace baton::http {

using HeaderList = std::vector<config::Header>;

/// Empty if there is none of that name.
std::string_view value_of(const HeaderList& headers, std::string_view name);
void remove_header(HeaderList& headers, std::string_view name);

/// The fields that result from the lines that HeadersFile gave. A name's values are joined within
/// one rule. A later rule replaces them, unless the field is a list whose items stand alone.
HeaderList merge_deployed_headers(std::string_view lines);

}  // namespace baton::http
