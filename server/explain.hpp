#pragma once

#include <string>
#include <vector>

#include "server/ipc/credential.hpp"
#include "server/master/loaded_config.hpp"

namespace baton {

/// Has a worker's service answer a GET of `url`, which may be just a path, and says how it did.
/// Each of `fields` is "Name: value". It binds nothing. Throws if it cannot ask.
std::string explain(const master::LoadedConfig& loaded, const ipc::Credentials& credentials,
                    const std::string& url, const std::vector<std::string>& fields);

}  // namespace baton
