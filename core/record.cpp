#include "core/record.hpp"

#include <fcntl.h>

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

Record::Record(std::string_view bytes, Descriptors descriptors)
    : is_reading_(true), source_(descriptors) {
  while (!bytes.empty()) {
    const std::string_view name = take_netstring(bytes);
    fields_.emplace_back(name, take_netstring(bytes));
  }
}

Record& Record::flag(std::string_view name, bool& value) {
  if (is_reading_) value = has(name);
  return value && !is_reading_ ? add(name, "") : *this;
}

Record& Record::part(std::string_view name, const std::function<void(Record&)>& describe) {
  Record inner = is_reading_ ? Record(text(name), source_) : Record();
  describe(inner);
  return is_reading_ ? *this : add(name, print_part(inner));
}

Record& Record::add(std::string_view name, std::string_view text) {
  for (const std::string_view each : {name, text}) {
    append_number(bytes_, each.size());
    bytes_.append(":").append(each).append(",");
  }
  return *this;
}

std::vector<std::string_view> Record::texts(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [key, value] : fields_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

std::string_view Record::text(std::string_view name) const {
  const std::vector<std::string_view> values = texts(name);
  if (values.empty()) malformed("lacks the field " + std::string(name));
  return values.front();
}

std::string Record::print_descriptor(int fd) {
  if (fd >= 0) descriptors_.push_back(fd);
  return std::to_string(fd);
}

std::string Record::print_part(const Record& inner) {
  descriptors_.insert(descriptors_.end(), inner.descriptors_.begin(), inner.descriptors_.end());
  return inner.bytes_;
}

void Record::parse(std::string_view bytes, SocketAddress& value) {
  value = resolve_address(bytes).at(0);
}

void Record::parse(std::string_view bytes, std::int64_t& value) {
  value = to_number<std::int64_t>(bytes);
}

void Record::parse(std::string_view bytes, std::uint64_t& value) {
  value = to_number<std::uint64_t>(bytes);
}

void Record::parse(std::string_view bytes, TimePoint& value) {
  value = TimePoint(TimePoint::duration(to_number<std::int64_t>(bytes)));
}

void Record::parse(std::string_view bytes, Duration& value) {
  value = Duration(to_number<std::int64_t>(bytes));
}

void Record::parse(std::string_view bytes, UniqueFd& value) const {
  const int fd = to_number<int>(bytes);
  if (fd < 0 || source_ == Descriptors::absent) return value.reset();
  checked(::fcntl(fd, F_SETFD, FD_CLOEXEC), "a descriptor was lost in an exec");
  value.reset(fd);
}

void Record::parse(std::string_view bytes, SharedMemory& value) const {
  UniqueFd fd;
  parse(bytes, fd);
  value = fd ? SharedMemory(std::move(fd)) : SharedMemory();
}

}  // namespace baton
