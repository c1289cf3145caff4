#include "core/user.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "core/fd.hpp"
#include "core/record.hpp"
#include "core/text.hpp"

namespace baton {
namespace {

std::string cannot_become(const User& user) {
  return "cannot become \"" + user.name + "\" (the `user` setting)";
}

/// Calls `change` for each word of this thread's capability sets.
template <class Change>
bool change_capabilities(Change change) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> words{};
  if (::syscall(SYS_capget, &header, words.data()) != 0) return false;
  for (__user_cap_data_struct& word : words) change(word);
  return ::syscall(SYS_capset, &header, words.data()) == 0;
}

void empty_bounding_set() {
  // Without CAP_SETPCAP this fails, and no_new_privs has to do.
  for (unsigned long bit = 0; ::prctl(PR_CAPBSET_DROP, bit, 0, 0, 0) == 0; ++bit) continue;
}

/// The C library's setgroups() would apply to every thread, and wait for one that is stuck.
int set_thread_groups(const std::vector<gid_t>& groups) {
#ifdef SYS_setgroups32
  return static_cast<int>(::syscall(SYS_setgroups32, groups.size(), groups.data()));
#else
  return static_cast<int>(::syscall(SYS_setgroups, groups.size(), groups.data()));
#endif
}

User to_user(const passwd& entry) {
  User user{entry.pw_name, entry.pw_uid, entry.pw_gid, std::vector<gid_t>(NGROUPS_MAX)};
  int count = NGROUPS_MAX;
  ::getgrouplist(user.name.c_str(), user.gid, user.groups.data(), &count);
  user.groups.resize(static_cast<std::size_t>(count));
  user.groups.shrink_to_fit();
  return user;
}

}  // namespace

void User::describe(Record& record) {
  record.field("name", name).field("uid", uid).field("gid", gid).list("group", groups);
}

std::optional<User> find_user(const std::string& name) {
  if (const passwd* entry = ::getpwnam(name.c_str())) return to_user(*entry);
  const auto number = parse_number(name);
  if (!number || *number >= UINT32_MAX) return std::nullopt;
  const auto id = static_cast<uid_t>(*number);
  if (const passwd* entry = ::getpwuid(id)) return to_user(*entry);
  return User{name, id, id, {}};
}

void drop_capabilities() {
  empty_bounding_set();
  if (!change_capabilities([](auto& word) { word = {}; })) throw_errno("cannot drop capabilities");
}

void become(const User& user) {
  empty_bounding_set();
  checked(::setgroups(user.groups.size(), user.groups.data()), cannot_become(user));
  checked(::setresgid(user.gid, user.gid, user.gid), cannot_become(user));
  checked(::setresuid(user.uid, user.uid, user.uid), cannot_become(user));
}

ActingAs::ActingAs(const std::optional<User>& user) {
  if (user) {
    std::vector<gid_t> groups(static_cast<std::size_t>(::getgroups(0, nullptr)));
    checked(::getgroups(static_cast<int>(groups.size()), groups.data()), "getgroups");
    checked(set_thread_groups(user->groups), cannot_become(*user));
    own_groups_ = std::move(groups);
    ::setfsgid(user->gid);
    ::setfsuid(user->uid);
  }
  change_capabilities([](auto& word) { word.effective = 0; });
}

ActingAs::~ActingAs() {
  change_capabilities([](auto& word) { word.effective = word.permitted; });
  if (!own_groups_) return;
  ::setfsuid(::geteuid());
  ::setfsgid(::getegid());
  set_thread_groups(*own_groups_);
}

}  // namespace baton
