#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/pinned.hpp"

namespace baton {

class Record;

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;

  bool operator==(const User&) const = default;
  void describe(Record& record);
};

/// Finds a user by name or by number. A number needs no entry in the user database.
std::optional<User> find_user(const std::string& name);

/// Gives up root for good.
void become(const User& user);

/// Gives up all capabilities for good, even if the user is root.
void drop_capabilities();

/// While it lives, this thread's file access is checked as a worker's would be: without
/// capabilities, and as `user` if there is one.
class ActingAs : Pinned {
 public:
  explicit ActingAs(const std::optional<User>& user);
  ~ActingAs();

 private:
  std::optional<std::vector<gid_t>> own_groups_;
};

}  // namespace baton
