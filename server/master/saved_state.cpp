#include "server/master/saved_state.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <stdexcept>

#include "server/ipc/messages.hpp"

namespace baton::master {

StateWriter::StateWriter() {
  number(ipc::protocol_version);
}

void StateWriter::descriptor(int fd) {
  number(fd);
  if (fd >= 0) descriptors_.push_back(fd);
}

StateReader::StateReader(std::string_view bytes, bool has_descriptors)
    : RecordReader(bytes), has_descriptors_(has_descriptors) {
  if (const std::int64_t version = number(); version != ipc::protocol_version) {
    throw std::runtime_error(
        fmt::format("the running server speaks protocol {} and this binary {}; restart instead",
                    version, ipc::protocol_version));
  }
}

UniqueFd StateReader::descriptor() {
  const auto fd = static_cast<int>(number());
  if (fd < 0 || !has_descriptors_) return {};
  checked(::fcntl(fd, F_SETFD, FD_CLOEXEC), "a descriptor was lost in the upgrade");
  return UniqueFd(fd);
}

SharedFd StateReader::shared_descriptor() {
  UniqueFd fd = descriptor();
  return fd ? share(std::move(fd)) : nullptr;
}

}  // namespace baton::master
