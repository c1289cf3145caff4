#pragma once

#include <vector>

#include "core/address.hpp"
#include "core/fd.hpp"
#include "core/record.hpp"

// What a master tells the binary that it becomes: a record that may name open descriptors.
namespace baton::master {

class StateWriter : public RecordWriter {
 public:
  StateWriter();

  /// `fd` may be -1.
  void descriptor(int fd);
  void descriptor(const SharedFd& fd) { descriptor(fd ? fd->get() : -1); }
  void address(const SocketAddress& address) { text(address.text()); }
  const std::vector<int>& descriptors() const { return descriptors_; }

 private:
  std::vector<int> descriptors_;
};

class StateReader : public RecordReader {
 public:
  /// A binary that is only being tried gets no descriptors, and reads each as -1.
  /// Throws if the state is of a version that this binary cannot take over from.
  StateReader(std::string_view bytes, bool has_descriptors);

  UniqueFd descriptor();
  /// Null for -1.
  SharedFd shared_descriptor();
  SocketAddress address() { return resolve_address(text()).at(0); }

 private:
  bool has_descriptors_;
};

}  // namespace baton::master
