#pragma once

#include <doctest/doctest.h>
#include <ftw.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ostream>
#include <stdexcept>
#include <string>

#include "core/fd.hpp"
#include "core/output_queue.hpp"

namespace baton::test {

/// Seeded, and the same on every platform (splitmix64).
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::size_t below(std::size_t limit) {
    std::uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return (value ^ (value >> 31)) % limit;
  }

  template <class Items>
  const auto& pick(const Items& items) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(below(items.size())));
  }

 private:
  std::uint64_t state_;
};

class TempFolder {
 public:
  TempFolder() { REQUIRE(::mkdtemp(path.data()) != nullptr); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    const auto remove = [](const char* name, const struct stat*, int, FTW*) {
      return std::remove(name);
    };
    ::nftw(path.c_str(), remove, 16, FTW_DEPTH | FTW_PHYS);
  }

  std::string write(const std::string& name, std::string_view content) const {
    std::string file = path + "/" + name;
    for (auto end = file.find('/', path.size() + 1); end != file.npos;
         end = file.find('/', end + 1)) {
      ::mkdir(file.substr(0, end).c_str(), 0755);
    }
    std::FILE* stream = std::fopen(file.c_str(), "w");
    REQUIRE(write_all(::fileno(stream), content));
    std::fclose(stream);
    return file;
  }

  std::string path = "/tmp/baton-unit-XXXXXX";
};

/// Takes up to `limit` bytes from a queue.
inline std::string drain(OutputQueue& queue, std::size_t limit = SIZE_MAX) {
  std::string bytes;
  while (!queue.empty() && bytes.size() < limit) {
    const std::string_view run = queue.next_bytes().substr(0, limit - bytes.size());
    bytes += run;
    queue.consume(run.size());
  }
  return bytes;
}

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace baton::test
