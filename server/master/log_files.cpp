#include "server/master/log_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "core/text.hpp"

namespace baton::master {
namespace {

// O_NONBLOCK, or a FIFO without a reader would hang the master.
constexpr int log_flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
constexpr mode_t log_mode = 0640;
constexpr int max_links = 40;

/// Where the link `name` leads, or empty if it is none that we have to follow by hand.
/// Throws if it belongs to someone who could use it to make root write to any file.
std::string trusted_link_target(int folder, const std::string& name, const std::string& failure) {
  const UniqueFd link(::openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!link || ::fstat(link.get(), &status) != 0 || !S_ISLNK(status.st_mode)) return {};
  if (status.st_uid != 0) {
    throw std::runtime_error(fmt::format(
        "{}: {} is a link that root does not own, so root will not follow it", failure, name));
  }
  std::array<char, PATH_MAX> target{};
  if (::readlinkat(link.get(), "", target.data(), target.size() - 1) < 0) throw_errno(failure);
  return target.data();
}

/// The kernel's own links, such as those behind /dev/stdout, lead to things that have no path.
bool is_in_proc(int folder) {
  struct statfs status {};
  return ::fstatfs(folder, &status) == 0 && status.f_type == PROC_SUPER_MAGIC;
}

UniqueFd checked_open(int result, const std::string& failure) {
  // The package's unit makes all but a few folders read-only, which is easy to overlook.
  if (result < 0 && errno == EROFS) {
    throw std::runtime_error(fmt::format(
        "{}: {}; under systemd, add its folder to ReadWritePaths= with `systemctl edit baton`, "
        "and restart",
        failure, error_text(EROFS)));
  }
  return UniqueFd(checked(result, failure));
}

/// Walks the path one name at a time, so that no link can be slipped in after it was checked.
UniqueFd open_as_root(std::string path, const std::string& failure) {
  UniqueFd place;
  for (int links = 0; !path.empty();) {
    if (path.starts_with('/')) place.reset(::open("/", O_PATH | O_CLOEXEC));
    std::string_view rest = path;
    rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
    const std::string name(take_until(rest, '/'));
    rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
    if (rest.empty() && path.ends_with('/')) {  // Only a link's target can end so.
      errno = EISDIR;
      throw_errno(failure);
    }
    const bool follows = is_in_proc(place.get());
    const std::string target = follows ? "" : trusted_link_target(place.get(), name, failure);
    if (!target.empty() && ++links < max_links) {
      path = rest.empty() ? target : target + "/" + std::string(rest);
      continue;
    }
    const int flags = rest.empty() ? log_flags : O_PATH | O_DIRECTORY | O_CLOEXEC;
    place = checked_open(
        ::openat(place.get(), name.c_str(), flags | (follows ? 0 : O_NOFOLLOW), log_mode), failure);
    path = std::string(rest);
  }
  return place;
}

}  // namespace

SharedFd open_log(const std::string& target) {
  if (target == "off") return nullptr;
  if (!is_log_file(target)) {
    UniqueFd stream = duplicate(target == "stdout" ? STDOUT_FILENO : STDERR_FILENO);
    // After `baton > file`, this keeps workers from writing over each other's lines.
    ::fcntl(stream.get(), F_SETFL, ::fcntl(stream.get(), F_GETFL) | O_APPEND);
    return share(std::move(stream));
  }
  const std::string failure = "cannot open the log " + target;
  if (::geteuid() == 0) return share(open_as_root(target, failure));
  return share(checked_open(::open(target.c_str(), log_flags, log_mode), failure));
}

}  // namespace baton::master
