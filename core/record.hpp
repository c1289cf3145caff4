#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/clock.hpp"

// Named fields as bytes, for what processes tell each other. A reader skips the names that it does
// not know, so two versions of baton can differ in them. A name may be repeated, which makes a
// list. Names and values are netstrings ("5:hello,"), so the format does not depend on the
// compiler.
namespace baton {

class RecordWriter {
 public:
  RecordWriter& text(std::string_view name, std::string_view value);
  RecordWriter& count(std::string_view name, std::uint64_t value) {
    return text(name, std::to_string(value));
  }
  RecordWriter& number(std::string_view name, std::int64_t value) {
    return text(name, std::to_string(value));
  }
  RecordWriter& time(std::string_view name, TimePoint value) {
    return number(name, value.time_since_epoch().count());
  }
  RecordWriter& flag(std::string_view name, bool value) { return value ? text(name, "") : *this; }
  RecordWriter& record(std::string_view name, const RecordWriter& value) {
    return text(name, value.bytes_);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Throws std::runtime_error if the bytes are malformed, or a field that is asked for is missing.
class RecordReader {
 public:
  /// `bytes` must outlive this, and all text that it gives.
  explicit RecordReader(std::string_view bytes);

  std::optional<std::string_view> find(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  std::uint64_t count(std::string_view name) const;
  std::int64_t number(std::string_view name) const;
  TimePoint time(std::string_view name) const {
    return TimePoint(TimePoint::duration(number(name)));
  }
  bool flag(std::string_view name) const { return find(name).has_value(); }
  RecordReader record(std::string_view name) const { return RecordReader(text(name)); }

  // All the fields of one name, in order.
  std::vector<std::string_view> texts(std::string_view name) const;
  std::vector<std::uint64_t> counts(std::string_view name) const;
  std::vector<RecordReader> records(std::string_view name) const;

 private:
  std::vector<std::pair<std::string_view, std::string_view>> fields_;
};

}  // namespace baton
