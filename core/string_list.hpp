#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

/// Many short strings in one buffer, at four bytes more each. It holds up to 4 GiB.
class StringList {
 public:
  void push_back(std::string_view text) {
    ends_.push_back(static_cast<std::uint32_t>(bytes_.append(text).size()));
  }

  /// The view lasts until the list is next changed.
  std::string_view operator[](std::size_t index) const {
    const std::size_t start = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(bytes_).substr(start, ends_[index] - start);
  }

  std::size_t size() const { return ends_.size(); }
  std::size_t memory_size() const { return bytes_.capacity() + ends_.capacity() * sizeof ends_[0]; }

  void shrink_to_fit() {
    bytes_.shrink_to_fit();
    ends_.shrink_to_fit();
  }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> ends_;
};

}  // namespace baton
