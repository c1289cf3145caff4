#include "config/values.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <span>
#include <stdexcept>

#include "core/text.hpp"

namespace baton::config {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr std::array<Unit, 4> size_units{
    {{"B", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}}};
constexpr std::array<Unit, 5> duration_units{
    {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}}};

std::optional<double> parse_quantity(std::string_view text, std::span<const Unit> units) {
  text = trim(text);
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  double number = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (result.ec != std::errc()) return std::nullopt;
  for (const Unit& unit : units) {
    if (trim({result.ptr, end}) == unit.name) return number * unit.factor;
  }
  return std::nullopt;
}

double as_quantity(const Node& node, std::span<const Unit> units, std::string_view min,
                   std::string_view max, const char* expected) {
  const auto value = parse_quantity(node.text, units);
  if (!value) throw std::invalid_argument(expected);
  if (value < parse_quantity(min, units) || value > parse_quantity(max, units)) {
    throw std::invalid_argument(fmt::format("must be from {} to {}", min, max));
  }
  return *value;
}

/// A number may be written as a string.
std::optional<std::int64_t> integer_in(const Node& node, std::int64_t min, std::int64_t max) {
  std::int64_t value = node.number;
  if (node.kind != Node::Kind::integer) {
    const auto written = parse_number(trim(node.text));
    if (!written || *written > INT64_MAX) return std::nullopt;
    value = static_cast<std::int64_t>(*written);
  }
  return value >= min && value <= max ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string as_text(Node& node) {
  if (node.kind != Node::Kind::string) throw std::invalid_argument("expected text in quotes");
  if (contains(node.text, '\0')) throw std::invalid_argument("text cannot hold a NUL");
  return node.text;
}

bool is_false(const Node& node) {
  return node.kind == Node::Kind::boolean && node.number == 0;
}

bool as_boolean(Node& node) {
  if (node.origin == Node::Origin::environment) {
    node.number = static_cast<std::int64_t>(index_among(node, {"false", "true"}));
    node.kind = Node::Kind::boolean;
  }
  if (node.kind != Node::Kind::boolean) {
    throw std::invalid_argument("expected true or false, without quotes");
  }
  return node.number != 0;
}

std::string as_log_target(Node& node) {
  std::string name = lower_case(trim(node.text));
  if (node.kind != Node::Kind::string || name == "none" || name == "false" || name == "no") {
    throw std::invalid_argument(R"(expected "stdout", "stderr", "off" or the path of a file)");
  }
  if (name == "stdout" || name == "stderr" || name == "off") return name;
  // Opening these afresh fails on sockets and on pipes that another user made.
  if (name == "/dev/stdout" || name == "/dev/stderr") return name.substr(5);
  if (name.find("{host}") != name.npos) {
    throw std::invalid_argument(
        "a log's path takes no placeholder; to tell hosts apart, put {host} in the format of "
        "[log]");
  }
  return as_file_path(node);
}

SecretFile as_secret_file(Node& node) {
  return {as_path(node), node.where};
}

std::string as_path(Node& node) {
  if (as_text(node).empty()) throw std::invalid_argument("expected a path, not empty text");
  node.text = absolute_path(node.where.source->folder, node.text);
  return node.text;
}

std::string as_file_path(Node& node) {
  if (node.text.ends_with('/') || node.text.ends_with("/.")) {
    throw std::invalid_argument("expected the path of a file, not of a folder");
  }
  return as_path(node);
}

std::int64_t as_integer(Node& node, std::int64_t min, std::int64_t max) {
  if (const auto value = integer_in(node, min, max)) return *value;
  throw std::invalid_argument(fmt::format("expected a whole number from {} to {}", min, max));
}

Parser<std::optional<std::size_t>> count_or_auto(std::size_t max) {
  return [max](Node& node) -> std::optional<std::size_t> {
    if (trim(node.text) == "auto") return std::nullopt;
    if (const auto value = integer_in(node, 1, static_cast<std::int64_t>(max))) return *value;
    throw std::invalid_argument(
        fmt::format("expected \"auto\" or a whole number from 1 to {}", max));
  };
}

Parser<std::size_t> size_between(std::string_view min, std::string_view max) {
  return [=](Node& node) {
    return static_cast<std::size_t>(as_quantity(
        node, size_units, min, max, R"(expected a size such as "32KiB", in B, KiB, MiB or GiB)"));
  };
}

Parser<std::optional<std::size_t>> size_or_auto(std::string_view min, std::string_view max) {
  return [=](Node& node) -> std::optional<std::size_t> {
    if (trim(node.text) == "auto") return std::nullopt;
    return size_between(min, max)(node);
  };
}

Parser<Duration> duration_from(std::string_view min) {
  return [=](Node& node) {
    return Duration(static_cast<Duration::rep>(
        as_quantity(node, duration_units, min, "365d",
                    R"(expected a duration such as "10s", in ms, s, m, h or d)")));
  };
}

std::size_t index_among(Node& node, const std::vector<std::string_view>& names) {
  std::string expected;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (trim(node.text) == names[i]) return i;
    expected += (i == 0 ? "" : i + 1 < names.size() ? ", " : " or ") + quote(names[i]);
  }
  throw std::invalid_argument("expected " + expected);
}

std::string absolute_path(const std::string& folder, const std::string& path) {
  const std::string joined = path.starts_with('/') ? path : folder + "/" + path;
  std::string clean;
  // ".." stays, because the folder before it may be a link.
  for (std::string_view rest = joined; !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    if (!segment.empty() && segment != ".") clean.append("/").append(segment);
  }
  return clean.empty() ? "/" : clean;
}

}  // namespace baton::config
