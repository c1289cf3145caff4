#pragma once

#include <string>

#include "server/files/file_system.hpp"

namespace baton::files {

/// The name under which `folder` lists the entry that `name` opens. CIFS, FAT and the shared
/// folders of WSL and Docker Desktop take other spellings too: in another case or Unicode form,
/// with a final dot, or as a DOS short name. If the entry cannot be told, it is not servable.
Resolved listed_name(int folder, const std::string& name);

}  // namespace baton::files
