#include "server/deploy/release_store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <vector>

#include "core/clock.hpp"
#include "core/text.hpp"
#include "core/user.hpp"
#include "server/deploy/manifest.hpp"
#include "server/http/deploy_paths.hpp"

namespace baton::deploy {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view incoming_name = "incoming";
constexpr std::string_view outgoing_name = "outgoing";
// A worker may have opened the root just before the switch, and not yet the file in it.
constexpr Duration time_to_leave_release = 1s;

/// The first user but root who owns the releases or the folder that has them.
std::optional<User> owner_of(const fs::path& store) {
  for (const fs::path& path : {store, store / ".", store.parent_path()}) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) == 0 && status.st_uid != 0)
      return find_user(std::to_string(status.st_uid));
  }
  return std::nullopt;
}

}  // namespace

ReleaseStore::ReleaseStore(const std::string& target) {
  const fs::path path = fs::current_path() / (target.substr(0, target.find_last_not_of('/') + 1));
  const std::string name = path.filename();
  if (name.empty() || name == "." || name == ".." || http::names_deploy_folder(path.string())) {
    throw std::runtime_error(
        fmt::format("{} cannot be a target; name the site's root, as in /var/www/example", target));
  }
  std::error_code error;
  const fs::path parent = fs::canonical(path.parent_path(), error);
  if (error) {
    throw std::runtime_error(
        fmt::format("cannot use {}: {}", path.parent_path().string(), error_text(error.value())));
  }
  target_ = parent / name;
  store_name_ = http::releases_name_of(name);
  store_ = parent / store_name_;
  if (fs::exists(target_) && !fs::is_directory(target_)) {
    throw std::runtime_error(target_ + " is not a folder, nor a link to one");
  }
}

ReleaseStore::~ReleaseStore() {
  std::error_code is_tried_again_by_next_deploy;
  if (!lock_) return;
  fs::remove_all(in_store(incoming_name), is_tried_again_by_next_deploy);
  if (!is_new_) return;
  ::unlink(in_store("lock").c_str());
  ::rmdir(store_.c_str());
}

std::string ReleaseStore::advice_on(std::string_view error) const {
  const std::string text = lower_case(error);
  const bool is_here = error.find(store_) != error.npos || error.find(target_) != error.npos;
  if (!is_here || text.find(error_text(EACCES)) == text.npos) return {};
  const User user = find_user(std::to_string(::geteuid())).value_or(User());
  return fmt::format(
      ". This writes as {0}, who needs to write in {1} and to own what is deployed there. As root, "
      "run: chown -hR {0} {2} {3}",
      user.name, fs::path(target_).parent_path().string(), store_, target_);
}

std::string ReleaseStore::in_store(std::string_view name) const {
  return fmt::format("{}/{}", store_, name);
}

std::string ReleaseStore::folder_of(std::uint64_t number) const {
  return in_store(std::to_string(number));
}

std::set<std::uint64_t> ReleaseStore::numbers() const {
  std::set<std::uint64_t> found;
  if (!fs::exists(store_)) return found;
  for (const fs::directory_entry& entry : fs::directory_iterator(store_)) {
    const auto number = parse_number(entry.path().filename().string());
    if (number && !entry.is_symlink() && entry.is_directory()) found.insert(*number);
  }
  return found;
}

std::uint64_t ReleaseStore::live_number() const {
  const fs::path folder = live_folder();
  if (folder.parent_path() != resolve_links(store_)) return 0;
  return parse_number(folder.filename().string()).value_or(0);
}

std::string ReleaseStore::live_folder() const {
  return fs::exists(target_) ? resolve_links(target_) : "";
}

bool ReleaseStore::is_target_a_real_folder() const {
  return fs::is_directory(fs::symlink_status(target_));
}

void ReleaseStore::lock() {
  if (const auto owner = ::geteuid() == 0 ? owner_of(store_) : std::nullopt) {
    const std::string failure = fmt::format("cannot act as {}, who owns {}", owner->name, store_);
    checked(::setgroups(owner->groups.size(), owner->groups.data()), failure);
    checked(::setegid(owner->gid), failure);
    acting_as_owner_.emplace(owner->uid);
  }
  is_new_ = ::mkdir(store_.c_str(), 0755) == 0;
  if (!is_new_ && errno != EEXIST) {
    throw_errno("cannot make " + store_ + ", where the releases go");
  }
  // Only those who may deploy can open it, so nobody else can hold it.
  const std::string path = in_store("lock");
  UniqueFd file(checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600),
                        "cannot open " + path));
  const bool is_locked = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
  if (!is_locked && errno != EWOULDBLOCK) throw_errno("cannot lock " + path);
  // A first deploy that fails deletes the lock, perhaps after this one has opened it.
  struct stat status {};
  if (!is_locked || ::fstat(file.get(), &status) != 0 || status.st_nlink == 0) {
    throw std::runtime_error("another deploy or rollback is under way at " + target_);
  }
  lock_ = std::move(file);
  // A crash may have left these.
  for (const std::string_view name : {incoming_name, outgoing_name}) fs::remove_all(in_store(name));
}

std::string ReleaseStore::begin_release() {
  std::string folder = in_store(incoming_name);
  checked(::mkdir(folder.c_str(), 0755), "cannot make " + folder);
  return folder;
}

void ReleaseStore::add_release(std::uint64_t number) {
  fs::remove(folder_of(number));  // An adoption that failed may have left its link.
  fs::rename(in_store(incoming_name), folder_of(number));
  is_new_ = false;
}

void ReleaseStore::switch_to(std::uint64_t number) {
  const bool adopts = is_target_a_real_folder();
  const std::string link = adopts ? folder_of(number - 1) : in_store("next");
  fs::remove(link);
  fs::create_symlink(fmt::format("{}/{}", store_name_, number), link);
  checked(::syncfs(lock_.get()), "cannot write the release to the disk");
  if (::renameat2(AT_FDCWD, link.c_str(), AT_FDCWD, target_.c_str(),
                  adopts ? RENAME_EXCHANGE : 0) != 0) {
    throw_errno(
        fmt::format("cannot replace {} with a link{}", target_,
                    adopts ? " (if it is a mount point or on NFS, deploy to a new path)" : ""));
  }
  ::fsync(try_to_open(fs::path(target_).parent_path()).get());
}

void ReleaseStore::prune(std::size_t keep) {
  std::set<std::uint64_t> others = numbers();
  std::vector<std::uint64_t> best_first;
  for (std::uint64_t number = live_number(); others.erase(number) > 0;) {
    best_first.push_back(number);
    number = read_manifest(folder_of(number)).value_or(Manifest()).previous;
  }
  if (keep == 1 && best_first.size() > 1) std::this_thread::sleep_for(time_to_leave_release);
  best_first.insert(best_first.end(), others.rbegin(), others.rend());
  for (std::size_t i = keep; i < best_first.size(); ++i) {
    const auto manifest = read_manifest(folder_of(best_first[i]));
    if (manifest && !manifest->is_adopted) remove_release(best_first[i]);
  }
}

/// It loses its number first, so that no rollback can lead to half of it.
void ReleaseStore::remove_release(std::uint64_t number) const {
  fs::rename(folder_of(number), in_store(outgoing_name));
  fs::remove_all(in_store(outgoing_name));
}

}  // namespace baton::deploy
