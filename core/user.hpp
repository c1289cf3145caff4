#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/pinned.hpp"

namespace baton {

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

/// Finds a user by name or by number. A number needs no entry in the user database.
std::optional<User> find_user(const std::string& name);

/// Gives up root for good.
void become(const User& user);

/// While it lives, root's file access is checked as `user`'s would be.
/// For processes without threads.
class ActingAs : Pinned {
 public:
  explicit ActingAs(const User& user);
  ~ActingAs();

 private:
  std::vector<gid_t> own_groups_;
};

}  // namespace baton
