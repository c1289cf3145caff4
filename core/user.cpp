#include "core/user.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <climits>

#include "core/fd.hpp"
#include "core/text.hpp"

namespace baton {
namespace {

std::string cannot_become(const User& user) {
  return "cannot become \"" + user.name + "\" (the `user` setting)";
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

std::optional<User> find_user(const std::string& name) {
  if (const passwd* entry = ::getpwnam(name.c_str())) return to_user(*entry);
  const auto number = parse_number(name);
  if (!number || *number >= UINT32_MAX) return std::nullopt;
  const auto id = static_cast<uid_t>(*number);
  if (const passwd* entry = ::getpwuid(id)) return to_user(*entry);
  return User{name, id, id, {}};
}

void become(const User& user) {
  checked(::setgroups(user.groups.size(), user.groups.data()), cannot_become(user));
  checked(::setresgid(user.gid, user.gid, user.gid), cannot_become(user));
  checked(::setresuid(user.uid, user.uid, user.uid), cannot_become(user));
}

ActingAs::ActingAs(const User& user)
    : own_groups_(static_cast<std::size_t>(::getgroups(0, nullptr))) {
  checked(::getgroups(static_cast<int>(own_groups_.size()), own_groups_.data()), "getgroups");
  checked(::setgroups(user.groups.size(), user.groups.data()), cannot_become(user));
  ::setfsgid(user.gid);
  ::setfsuid(user.uid);
}

ActingAs::~ActingAs() {
  ::setfsuid(::geteuid());
  ::setfsgid(::getegid());
  ::setgroups(own_groups_.size(), own_groups_.data());
}

}  // namespace baton
