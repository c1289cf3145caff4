#include "config/diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "core/text.hpp"

namespace baton::config {
namespace {

// A file with more errors than this is not a config at all.
constexpr std::size_t max_errors_shown = 200;
constexpr std::size_t max_warnings_shown = 50;
constexpr std::size_t max_excerpt_columns = 120;

std::string_view line_at(const Position& where) {
  std::string_view rest = without_bom(where.source->text);
  std::string_view line;
  for (std::uint32_t i = 0; i < where.line; ++i) line = take_line(rest);
  return line;
}

/// The line, or the part of it around the error, and a caret under the error.
std::string excerpt(const Position& where) {
  const std::size_t first =
      where.column > max_excerpt_columns ? where.column - max_excerpt_columns / 2 : 1;
  std::string shown;
  std::size_t column = 0;
  for (const char c : line_at(where)) {
    const bool continues_character = (static_cast<unsigned char>(c) & 0xC0) == 0x80;
    if (!continues_character) ++column;
    if (column >= first + max_excerpt_columns) break;
    if (column >= first) shown += is_control(c) ? ' ' : c;
  }
  const std::size_t indent = where.column > first ? where.column - first : 0;
  return fmt::format("\n    {}\n    {}^", shown, std::string(indent, ' '));
}

std::string render(const Position& where, std::string message) {
  std::replace_if(message.begin(), message.end(), is_control, '?');
  if (where.source->name.empty()) return "baton: " + message;
  return fmt::format("{}: error: {}{}", where.text(), message,
                     where.line > 0 && !where.source->text.empty() ? excerpt(where) : "");
}

}  // namespace

std::string Position::text() const {
  return line == 0 ? source->name : fmt::format("{}:{}:{}", source->name, line, column);
}

void Diagnostics::add(Position where, std::string message) {
  errors_.push_back({std::move(where), std::move(message)});
}

void Diagnostics::warn(const Position& where, std::string message) {
  if (++warning_count_ > max_warnings_shown) return;
  std::replace_if(message.begin(), message.end(), is_control, '?');
  warnings_.push_back(where.source->name.empty() ? message
                                                 : where.file_and_line() + ": " + message);
}

std::vector<std::string> Diagnostics::warnings() const {
  std::vector<std::string> shown = warnings_;
  if (warning_count_ > shown.size()) {
    shown.push_back(fmt::format("and {} more warnings", warning_count_ - shown.size()));
  }
  return shown;
}

void Diagnostics::throw_if_any() {
  if (errors_.empty()) return;
  std::stable_sort(errors_.begin(), errors_.end(), [](const Error& a, const Error& b) {
    return std::tie(a.where.source->name, a.where.line, a.where.column) <
           std::tie(b.where.source->name, b.where.line, b.where.column);
  });
  std::string text;
  for (const Error& error : std::span(errors_).first(std::min(errors_.size(), max_errors_shown))) {
    if (!text.empty()) text += '\n';
    text += render(error.where, error.message);
  }
  if (errors_.size() > max_errors_shown) {
    text += fmt::format("\nand at least {} more errors", errors_.size() - max_errors_shown);
  }
  throw ConfigError(text);
}

}  // namespace baton::config
