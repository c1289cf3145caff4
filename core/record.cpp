#include "core/record.hpp"

#include <stdexcept>

#include "core/text.hpp"

namespace baton {
namespace {

[[noreturn]] void malformed() {
  throw std::runtime_error("a message between baton's processes is malformed");
}

std::uint64_t to_number(std::string_view digits) {
  const auto number = parse_number(digits);
  if (!number || *number > INT64_MAX) malformed();
  return *number;
}

}  // namespace

RecordWriter& RecordWriter::text(std::string_view value) {
  append_number(bytes_, value.size());
  bytes_.append(":").append(value).append(",");
  return *this;
}

std::string_view RecordReader::text() {
  const std::uint64_t size = to_number(take_until(rest_, ':'));
  if (size >= rest_.size() || rest_[size] != ',') malformed();
  const std::string_view value = rest_.substr(0, size);
  rest_.remove_prefix(size + 1);
  return value;
}

std::int64_t RecordReader::number() {
  const std::string_view value = text();
  if (value.starts_with('-')) return -static_cast<std::int64_t>(to_number(value.substr(1)));
  return static_cast<std::int64_t>(to_number(value));
}

std::size_t RecordReader::count() {
  return to_number(text());
}

}  // namespace baton
