#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/address.hpp"
#include "core/clock.hpp"
#include "core/shared_memory.hpp"

namespace baton {

/// Named fields as bytes, for what processes tell each other. A type lists its fields once, in a
/// member `void describe(Record&)`, and the same calls write them to a new record or read them from
/// a given one.
///
/// A reader skips the names that it does not know, so two versions of baton can differ in them.
/// Names and values are netstrings ("5:hello,"), so the format does not depend on the compiler.
/// Reading throws std::runtime_error if the bytes are malformed, or a field is missing.
class Record {
 public:
  /// Whether this process has the descriptors that a record names. If not, each reads as closed.
  enum class Descriptors { absent, inherited };

  /// For writing.
  Record() = default;
  /// For reading. `bytes` must outlive this.
  explicit Record(std::string_view bytes, Descriptors descriptors = Descriptors::absent);

  /// The record of `value`'s fields. Writing changes nothing, although describe() is not const.
  template <class Value>
  static Record of(const Value& value) {
    Record record;
    const_cast<Value&>(value).describe(record);
    return record;
  }

  template <class Value>
  static Value read(std::string_view bytes, Descriptors descriptors = Descriptors::absent) {
    Value value{};
    Record record(bytes, descriptors);
    value.describe(record);
    return value;
  }

  template <class Value>
  Record& field(std::string_view name, Value& value) {
    if (!is_reading_) return add(name, print(value));
    parse(text(name), value);
    return *this;
  }

  // Unlike a field, a flag, an optional or a list may be missing. A list repeats its name.
  Record& flag(std::string_view name, bool& value);

  template <class Value>
  Record& optional(std::string_view name, std::optional<Value>& value) {
    if (is_reading_ && has(name)) value.emplace();
    return value ? field(name, *value) : *this;
  }

  template <class Items>
  Record& list(std::string_view name, Items& items) {
    if (!is_reading_) {
      for (const auto& item : items) add(name, print(item));
      return *this;
    }
    items.clear();
    for (const std::string_view bytes : texts(name)) {
      typename Items::value_type item{};
      parse(bytes, item);
      items.insert(items.end(), std::move(item));
    }
    return *this;
  }

  /// A record within this one, whose fields `describe` lists.
  Record& part(std::string_view name, const std::function<void(Record&)>& describe);

  /// A part for each entry, by `describe(record, key, value)`. Reading adds the keys that are new.
  template <class Map, class Describe>
  Record& entries(std::string_view name, Map& map, Describe describe) {
    if (!is_reading_) {
      for (auto& entry : map) {
        typename Map::key_type key = entry.first;
        part(name, [&](Record& inner) { describe(inner, key, entry.second); });
      }
    }
    for (const std::string_view bytes : texts(name)) {
      std::pair<typename Map::key_type, typename Map::mapped_type> entry{};
      Record inner(bytes, source_);
      describe(inner, entry.first, entry.second);
      map.insert(std::move(entry));
    }
    return *this;
  }

  /// A part for each entry, with one field for its key and one for its value.
  template <class Map>
  Record& entries(std::string_view name, Map& map, const char* key_name, const char* value_name) {
    return entries(name, map, [&](Record& inner, auto& key, auto& value) {
      inner.field(key_name, key).field(value_name, value);
    });
  }

  bool is_reading() const { return is_reading_; }
  /// For a field that an earlier version did not write. It is always true while writing.
  bool has(std::string_view name) const { return !is_reading_ || !texts(name).empty(); }

  const std::string& bytes() const { return bytes_; }
  /// The open descriptors among the fields that have been written.
  const std::vector<int>& descriptors() const { return descriptors_; }

 private:
  template <class Value>
  using Number = std::conditional_t<std::is_signed_v<Value>, std::int64_t, std::uint64_t>;

  Record& add(std::string_view name, std::string_view text);
  std::vector<std::string_view> texts(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  std::string print_descriptor(int fd);
  std::string print_part(const Record& inner);

  static std::string_view print(const std::string& value) { return value; }
  static std::string print(const SocketAddress& value) { return value.text(); }
  std::string print(TimePoint value) { return print(value.time_since_epoch().count()); }
  std::string print(Duration value) { return print(value.count()); }
  std::string print(const UniqueFd& value) { return print_descriptor(value.get()); }
  std::string print(const SharedMemory& value) { return print_descriptor(value.fd()); }

  template <class Value>
  std::string print(const std::shared_ptr<Value>& value) {
    return value ? print(*value) : print(Value());
  }

  template <class Value>
  std::string print(const Value& value) {
    if constexpr (std::is_class_v<Value>) {
      return print_part(of(value));
    } else {
      return std::to_string(static_cast<Number<Value>>(value));
    }
  }

  static void parse(std::string_view bytes, std::string& value) { value = bytes; }
  static void parse(std::string_view bytes, SocketAddress& value);
  static void parse(std::string_view bytes, std::int64_t& value);
  static void parse(std::string_view bytes, std::uint64_t& value);
  static void parse(std::string_view bytes, TimePoint& value);
  static void parse(std::string_view bytes, Duration& value);
  void parse(std::string_view bytes, UniqueFd& value) const;
  void parse(std::string_view bytes, SharedMemory& value) const;

  /// A descriptor that is closed gives null.
  template <class Value>
  void parse(std::string_view bytes, std::shared_ptr<Value>& value) const {
    auto made = std::make_shared<std::remove_const_t<Value>>();
    parse(bytes, *made);
    if constexpr (std::is_constructible_v<bool, Value>) {
      if (!*made) made.reset();
    }
    value = std::move(made);
  }

  template <class Value>
  void parse(std::string_view bytes, Value& value) const {
    if constexpr (std::is_class_v<Value>) {
      Record inner(bytes, source_);
      value.describe(inner);
    } else {
      Number<Value> number = 0;
      parse(bytes, number);
      value = static_cast<Value>(number);
    }
  }

  bool is_reading_ = false;
  Descriptors source_ = Descriptors::absent;
  std::vector<std::pair<std::string_view, std::string_view>> fields_;
  std::string bytes_;
  std::vector<int> descriptors_;
};

}  // namespace baton
