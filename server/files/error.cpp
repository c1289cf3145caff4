#include "server/files/error.hpp"

#include <cerrno>

#include "core/fd.hpp"
#include "core/invariant.hpp"

namespace baton::files {

Error Error::from_errno(int number) {
  switch (number) {
    case ENOENT:
      return {Kind::not_found, number};
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV:
    case ENXIO:
    case ENODEV:
    case EINVAL:  // A name that this file system cannot hold.
    case EILSEQ:
      return {Kind::not_servable, number};
    case EACCES:
    case EPERM:
      return {Kind::denied, number};
    case EAGAIN:
      return {Kind::would_block, number};
    case ESTALE:
      return {Kind::changed, number};
    case EMFILE:
    case ENFILE:
      return {Kind::no_descriptors, number};
    case ENOMEM:
      return {Kind::no_memory, number};
    default:
      return {Kind::io, number};
  }
}

http::Found::Kind Error::outcome() const {
  using Outcome = http::Found::Kind;
  switch (kind) {
    case Kind::not_found:
    case Kind::not_servable:
    case Kind::outside_root:
      return Outcome::missing;
    case Kind::denied:
      return Outcome::forbidden;
    case Kind::would_block:  // Even on a thread: another process has a lease on the file.
    case Kind::changed:
    case Kind::no_descriptors:
    case Kind::no_memory:
      return Outcome::unavailable;
    case Kind::io:
      return Outcome::failed;
    case Kind::none:
      break;
  }
  fail_invariant("only an error has an outcome");
}

std::string_view Error::reason() const {
  if (kind == Kind::outside_root) return "link out of the root";
  if (kind != Kind::not_servable) return {};
  return number == 0 ? "special or secret file" : "path cannot name a file";
}

std::string Error::text() const {
  if (number != 0) return error_text(number);
  return kind == Kind::changed ? "it changed while it was being read"
                               : "there is no room in limits.buffer_memory";
}

}  // namespace baton::files
