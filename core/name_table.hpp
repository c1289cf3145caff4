#pragma once

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "core/text.hpp"

namespace baton {

template <class Value>
struct Named {
  std::string_view name;
  Value value;
};

/// A few values with names, such as those of header fields, that are known at compile time. A name
/// is compared only with those of its length, so a miss seldom reads its characters.
/// Case is ignored. The table's own names are in lower case.
template <class Value, std::size_t count>
class NameTable {
 public:
  consteval explicit NameTable(const std::array<Named<Value>, count>& entries) : entries_(entries) {
    std::ranges::sort(entries_, {}, [](const Named<Value>& entry) { return entry.name.size(); });
    for (const Named<Value>& entry : entries_) {
      for (std::size_t size = entry.name.size() + 1; size < shorter_.size(); ++size)
        ++shorter_[size];
    }
    // A name that is too long to be found fails the build here.
    static_cast<void>(shorter_.at(entries_.back().name.size() + 1));
  }

  /// Null if there is none.
  const Value* find(std::string_view name) const {
    if (name.size() + 1 >= shorter_.size()) return nullptr;
    for (std::size_t i = shorter_[name.size()]; i < shorter_[name.size() + 1]; ++i) {
      const auto& [known, value] = entries_[i];
      // libc compares many characters at once. baton never calls setlocale.
      if (to_lower(name.back()) == known.back() &&
          ::strncasecmp(name.data(), known.data(), name.size()) == 0) {
        return &value;
      }
    }
    return nullptr;
  }

 private:
  std::array<Named<Value>, count> entries_;  // The shortest first.
  std::array<std::uint8_t, 32> shorter_{};   // For each length, how many names are shorter.
};

}  // namespace baton
