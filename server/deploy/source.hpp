#pragma once

#include <string>

#include "server/deploy/intake.hpp"

namespace baton::deploy {

/// Gives `intake` every entry of a folder, of a tar file, or of the tar on stdin for "-".
/// Throws if any of it cannot be read. Returns a warning, or empty.
std::string read_source(const std::string& source, Intake& intake);

}  // namespace baton::deploy
