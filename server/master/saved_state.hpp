#pragma once

#include <vector>

#include "core/fd.hpp"
#include "core/record.hpp"

// What a master tells the binary that it becomes: records that may name open descriptors.
namespace baton::master {

class StateWriter : public RecordWriter {
 public:
  /// `fd` may be -1.
  void descriptor(std::string_view name, int fd);
  void descriptor(std::string_view name, const SharedFd& fd) {
    descriptor(name, fd ? fd->get() : -1);
  }
  void part(std::string_view name, const StateWriter& value);
  const std::vector<int>& descriptors() const { return descriptors_; }

  /// The whole state, marked with its format and version.
  std::string finish() const;

 private:
  std::vector<int> descriptors_;
};

class StateReader : public RecordReader {
 public:
  /// For the result of finish(). A binary that is only being tried gets no descriptors, and finds
  /// each closed. Throws if the state is of a version that this binary cannot take over from.
  static StateReader open(std::string_view bytes, bool has_descriptors);

  UniqueFd descriptor(std::string_view name) const;
  /// Null for one that is closed.
  SharedFd shared_descriptor(std::string_view name) const;
  StateReader part(std::string_view name) const { return {text(name), has_descriptors_}; }
  std::vector<StateReader> parts(std::string_view name) const;

 private:
  StateReader(std::string_view bytes, bool has_descriptors)
      : RecordReader(bytes), has_descriptors_(has_descriptors) {}

  bool has_descriptors_;
};

}  // namespace baton::master
