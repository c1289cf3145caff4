#include "server/master/checks.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "core/fd.hpp"

namespace baton::master {
namespace {

/// 0 if we may pass through `folder`, or else an errno value.
int entry_error(const std::string& folder) {
  return UniqueFd(::open((folder + "/.").c_str(), O_PATH | O_CLOEXEC)) ? 0 : errno;
}

std::string first_closed_folder(const std::string& path) {
  for (std::size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    if (entry_error(path.substr(0, end)) != 0) return path.substr(0, end);
  }
  return path;
}

/// What keeps the workers out of `root`, or empty.
std::string check_root(const std::string& root, const std::optional<User>& user) {
  if (const int error = entry_error(root); error != 0) {
    if (error == ENOENT) return fmt::format("the root {} does not exist", root);
    if (error == ENOTDIR) return fmt::format("the root {} is not a folder", root);
    return fmt::format("cannot enter {}: {}", first_closed_folder(root), error_text(error));
  }
  if (!user) return {};
  std::array<char, PATH_MAX> real{};
  const std::string target = ::realpath(root.c_str(), real.data()) != nullptr ? real.data() : root;
  const ActingAs acting(*user);
  if (entry_error(root) == 0) return {};
  return fmt::format(
      "workers run as \"{}\", who may not enter {}; open that folder to them, or name another "
      "user with the `user` setting or --user",
      user->name, first_closed_folder(entry_error(target) != 0 ? target : root));
}

}  // namespace

std::optional<User> check_against_machine(const config::Config& config) {
  config::Diagnostics diagnostics;
  std::optional<User> user;
  if (::geteuid() == 0) {
    user = find_user(config.user);
    if (!user) {
      diagnostics.add(config.user_where,
                      fmt::format("user: this machine has no user \"{}\"", config.user));
    } else if (user->uid == 0) {
      user.reset();
    }
  }
  for (const config::Site& site : config.sites) {
    const std::string fault = check_root(site.root.path, user);
    if (!fault.empty()) diagnostics.add(site.root_where, fault);
  }
  diagnostics.throw_if_any();
  return user;
}

}  // namespace baton::master
