// Helpers for calling C libraries.

#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace client {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void check(long result, const std::string& what) {
  if (result < 0) throw std::runtime_error(what + " failed with " + std::to_string(result));
}

inline int check_call(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

inline std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

inline std::uint8_t* bytes_of(const std::string& text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

}  // namespace client
