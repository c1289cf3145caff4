#pragma once

#include <string>
#include <string_view>

// A target NAME is a link to .NAME.baton/NUMBER, and that link is the only way into a release.

namespace baton::http {

/// The name of a folder of stored data, and the end of the name of a folder of releases.
constexpr std::string_view deploy_folder_name = ".baton";

/// The folder that has the releases of the target with that name.
std::string releases_name_of(std::string_view target_name);
/// Whether any segment of a path is one of those two kinds of folder. No request may name one.
bool names_deploy_folder(std::string_view path);
/// Whether a link with that name and content is a target.
bool is_target_link(std::string_view name, std::string_view content);
/// Turns /.docs.baton/2/a.txt into /docs/a.txt, which is the path that guards know.
std::string through_targets(std::string_view real_path);

}  // namespace baton::http
