#pragma once

#include <memory>
#include <optional>
#include <utility>

namespace baton {

/// A std::optional whose value is on the heap, so that it takes only a pointer while it is empty.
/// It is for large members that most of thousands of objects leave out.
template <class Value>
class Boxed {
 public:
  Boxed() = default;
  Boxed(Value value) : value_(std::make_unique<Value>(std::move(value))) {}
  Boxed(std::optional<Value> value) : Boxed(value ? Boxed(std::move(*value)) : Boxed()) {}
  Boxed(const Boxed& other) : Boxed(other ? Boxed(*other) : Boxed()) {}
  Boxed(Boxed&&) noexcept = default;
  Boxed& operator=(Boxed other) noexcept {
    value_.swap(other.value_);
    return *this;
  }

  explicit operator bool() const { return value_ != nullptr; }
  bool has_value() const { return value_ != nullptr; }
  const Value& value() const { return value_ ? *value_ : throw std::bad_optional_access(); }
  Value& operator*() { return *value_; }
  const Value& operator*() const { return *value_; }
  Value* operator->() { return value_.get(); }
  const Value* operator->() const { return value_.get(); }

 private:
  std::unique_ptr<Value> value_;
};

}  // namespace baton
