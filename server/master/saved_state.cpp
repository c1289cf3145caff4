#include "server/master/saved_state.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <stdexcept>

#include "server/ipc/messages.hpp"
#include "server/version.hpp"

namespace baton::master {
namespace {

std::string first_line() {
  return fmt::format("baton state {}\n", ipc::protocol_version);
}

}  // namespace

void StateWriter::descriptor(std::string_view name, int fd) {
  number(name, fd);
  if (fd >= 0) descriptors_.push_back(fd);
}

void StateWriter::part(std::string_view name, const StateWriter& value) {
  record(name, value);
  descriptors_.insert(descriptors_.end(), value.descriptors_.begin(), value.descriptors_.end());
}

std::string StateWriter::finish() const {
  return first_line() + bytes();
}

StateReader StateReader::open(std::string_view bytes, bool has_descriptors) {
  if (!bytes.starts_with(first_line())) {
    throw std::runtime_error(fmt::format(
        "version {} cannot read the state of the server that is running; restart it instead",
        version));
  }
  return {bytes.substr(first_line().size()), has_descriptors};
}

UniqueFd StateReader::descriptor(std::string_view name) const {
  const auto fd = static_cast<int>(number(name));
  if (fd < 0 || !has_descriptors_) return {};
  checked(::fcntl(fd, F_SETFD, FD_CLOEXEC), "a descriptor was lost in the upgrade");
  return UniqueFd(fd);
}

SharedFd StateReader::shared_descriptor(std::string_view name) const {
  UniqueFd fd = descriptor(name);
  return fd ? share(std::move(fd)) : nullptr;
}

std::vector<StateReader> StateReader::parts(std::string_view name) const {
  std::vector<StateReader> all;
  for (const std::string_view bytes : texts(name)) all.push_back({bytes, has_descriptors_});
  return all;
}

}  // namespace baton::master
