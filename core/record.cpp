#include "core/record.hpp"

#include <charconv>
#include <stdexcept>

#include "core/text.hpp"

namespace baton {
namespace {

[[noreturn]] void malformed(std::string_view how) {
  throw std::runtime_error("a message between baton's processes " + std::string(how));
}

template <class Number>
Number to_number(std::string_view digits) {
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) malformed("has a bad number");
  return number;
}

std::string_view take_netstring(std::string_view& rest) {
  const auto size = to_number<std::size_t>(take_until(rest, ':'));
  if (size >= rest.size() || rest[size] != ',') malformed("is malformed");
  const std::string_view value = rest.substr(0, size);
  rest.remove_prefix(size + 1);
  return value;
}

}  // namespace

RecordWriter& RecordWriter::text(std::string_view name, std::string_view value) {
  for (const std::string_view part : {name, value}) {
    append_number(bytes_, part.size());
    bytes_.append(":").append(part).append(",");
  }
  return *this;
}

RecordReader::RecordReader(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view name = take_netstring(bytes);
    fields_.emplace_back(name, take_netstring(bytes));
  }
}

std::optional<std::string_view> RecordReader::find(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::string_view RecordReader::text(std::string_view name) const {
  const std::optional<std::string_view> value = find(name);
  if (!value) malformed("lacks the field " + std::string(name));
  return *value;
}

std::uint64_t RecordReader::count(std::string_view name) const {
  return to_number<std::uint64_t>(text(name));
}

std::int64_t RecordReader::number(std::string_view name) const {
  return to_number<std::int64_t>(text(name));
}

std::vector<std::string_view> RecordReader::texts(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [key, value] : fields_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

std::vector<std::uint64_t> RecordReader::counts(std::string_view name) const {
  std::vector<std::uint64_t> values;
  for (const std::string_view text : texts(name)) values.push_back(to_number<std::uint64_t>(text));
  return values;
}

std::vector<RecordReader> RecordReader::records(std::string_view name) const {
  std::vector<RecordReader> values;
  for (const std::string_view text : texts(name)) values.emplace_back(text);
  return values;
}

}  // namespace baton
