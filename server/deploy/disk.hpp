#pragma once

#include <unistd.h>

#include <ctime>
#include <string>
#include <string_view>

#include "core/fd.hpp"
#include "core/invariant.hpp"
#include "core/pinned.hpp"

// The calls on the disk that build a release. Each throws an error that names the file.

namespace baton::deploy {

/// While it lives, the process has that effective user. Unlike ActingAs, root can nest these.
class EffectiveUser : Pinned {
 public:
  explicit EffectiveUser(uid_t uid) { checked(::seteuid(uid), "cannot change the user"); }
  ~EffectiveUser() { invariant(::seteuid(before_) == 0, "the user before can be taken back"); }

 private:
  uid_t before_ = ::geteuid();
};

/// It does not follow a last link, and returns no descriptor on failure.
UniqueFd try_to_open(const std::string& path);
UniqueFd open_to_read(const std::string& path);
/// Gives the next bytes in `buffer`, and none at the end.
std::string_view read_some(int fd, std::string& buffer, const std::string& path);
/// The file must be new. It is read-only, because releases share it, and so that workers know it.
UniqueFd create_file(const std::string& path);
void write_to(int fd, std::string_view bytes, const std::string& path);
/// Appends the first `size` bytes of `from`.
void copy_start(int from, std::uint64_t size, int to, const std::string& path);
/// Puts the whole file in place with one rename.
void replace_file(const std::string& path, std::string_view bytes);
void copy_file(const std::string& from, const std::string& to);
std::time_t date_on_disk(const std::string& path);
void set_date(const std::string& path, const timespec& date);
/// Makes `to` a hard link to a read-only file, or else a copy with its date. Returns false if there
/// is no such file.
bool share_file(const std::string& from, const std::string& to);
/// Makes the folders above `path`, below `top`. Returns false if a file or a link is in the way.
bool make_parents(const std::string& top, std::string_view path);

}  // namespace baton::deploy
