#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/clock.hpp"

// A list of numbers and strings as bytes, for messages between processes.
// Each item is a netstring ("5:hello,"), so the format does not depend on the compiler.
namespace baton {

class RecordWriter {
 public:
  RecordWriter& text(std::string_view value);
  RecordWriter& number(std::int64_t value) { return text(std::to_string(value)); }
  RecordWriter& count(std::size_t value) { return text(std::to_string(value)); }
  RecordWriter& time(TimePoint value) { return number(value.time_since_epoch().count()); }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Throws std::runtime_error if the next item is missing or malformed.
class RecordReader {
 public:
  explicit RecordReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view text();
  std::int64_t number();
  std::size_t count();
  TimePoint time() { return TimePoint(TimePoint::duration(number())); }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

}  // namespace baton
