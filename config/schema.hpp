#pragma once

#include <string>

namespace baton::config {

/// A JSON Schema of the config, with which editors complete keys and mark mistakes. It has each key
/// and the kinds of value that it takes. Only `baton -t` checks the values themselves.
std::string json_schema();

}  // namespace baton::config
