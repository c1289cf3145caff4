#include "server/master/checks.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "config/document.hpp"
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
  if (const ActingAs acting(user); entry_error(root) == 0) return {};
  if (const int error = entry_error(root); error != 0) {
    std::error_code is_no_link;
    const std::string link_target = std::filesystem::read_symlink(root, is_no_link);
    if (error == ENOENT && !is_no_link) {
      return fmt::format("the root {} is a link to {}, which does not exist", root, link_target);
    }
    if (error == ENOENT) return fmt::format("the root {} does not exist", root);
    if (error == ENOTDIR) return fmt::format("the root {} is not a folder", root);
    return fmt::format("cannot enter {}: {}", first_closed_folder(root), error_text(error));
  }

  const std::string target = resolve_links(root);
  const ActingAs acting(user);
  return fmt::format(
      "workers run as {}, who may not enter {}; open that folder to them, or name another "
      "user with the `user` setting or --user",
      user ? config::quote(user->name) : "you without special privileges",
      first_closed_folder(entry_error(target) != 0 ? target : root));
}

/// Throws if `path` plainly cannot become a file, but creates nothing.
void check_file_path(const std::string& path, const std::string& failure) {
  if (!path.starts_with('/')) return;
  struct stat status {};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  errno = EISDIR;
  if (exists ? S_ISDIR(status.st_mode) : ::stat(folder.c_str(), &status) != 0) {
    throw_errno(failure + " " + path);
  }
}

}  // namespace

std::optional<User> find_worker_user(const config::Config& config,
                                     config::Diagnostics& diagnostics) {
  if (::geteuid() != 0) return std::nullopt;
  std::optional<User> user = find_user(config.user);
  if (!user) {
    diagnostics.add(config.user_where,
                    fmt::format("user: this machine has no user \"{}\"", config.user));
  }
  return user && user->uid != 0 ? user : std::nullopt;
}

std::set<std::string> roots_of(const config::Config& config) {
  std::set<std::string> roots;
  for (const config::Site& site : config.sites) {
    for (const config::Route& route : site.routes) {
      if (route.root) roots.insert(*route.root);
    }
  }
  return roots;
}

RootFaults check_roots(DiskGuard& disk, const std::set<std::string>& roots,
                       const std::optional<User>& user, Duration patience) {
  return disk.for_each(roots, patience, [user](const std::string& root) -> std::string {
    try {
      return check_root(root, user);
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  });
}

std::string silence_of(const std::string& root) {
  return fmt::format("the root {} is on a disk that does not answer", root);
}

std::optional<User> find_acme_user(const config::Config& config) {
  return config.acme && ::geteuid() == 0 ? find_user(config.acme->user) : std::nullopt;
}

void check_acme(DiskGuard& disk, const config::Config& config, const std::optional<User>& workers,
                config::Diagnostics& diagnostics) {
  if (!config.acme) return;
  const config::Acme& acme = *config.acme;
  const std::optional<User> user = find_acme_user(config);
  if (::geteuid() == 0 && (!user || user->uid == 0 || (workers && workers->uid == user->uid))) {
    diagnostics.add(acme.where,
                    "[acme] needs a user that exists, and is neither root nor the workers'");
  }
  const auto targets = disk.for_each(roots_of(config), DiskGuard::short_patience, resolve_links);
  for (const std::string& secret : {acme.folder, acme.eab_key_file, acme.dns_env_file}) {
    if (secret.empty()) continue;
    const std::string place = std::filesystem::weakly_canonical(secret).string() + "/";
    for (const auto& [written, root] : targets) {
      if (root != "/" && !place.starts_with(root + "/")) continue;
      diagnostics.add(acme.where,
                      fmt::format("{} is secret, so it cannot be in the root {}", secret, root));
    }
  }
}

void check_output_paths(const config::Config& config) {
  for (const auto& [name, target] : config::logs_of(config)) {
    check_file_path(target, "cannot open the log");
  }
  check_file_path(config.pid_file, "cannot write the pid_file");
}

}  // namespace baton::master
