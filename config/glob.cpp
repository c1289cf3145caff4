#include "config/glob.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/text.hpp"

namespace baton::config {
namespace {

/// Other tools give these a meaning, and a guard that silently matched nothing would be a leak.
void refuse_foreign_syntax(std::string_view rest) {
  if (contains("?[]{}", rest.front())) {
    throw std::invalid_argument(
        fmt::format("a glob has only * and **, so use a list for alternatives; for a literal {0}, "
                    "write '\\{0}' in single quotes",
                    rest.front()));
  }
  if (rest.size() >= 3 && rest.front() == '%' && parse_number(rest.substr(1, 2), 16)) {
    throw std::invalid_argument("globs match the decoded path, so write the character itself");
  }
}

Glob::Segment parse_segment(std::string_view text) {
  if (text == "**") return {};
  if (text == "." || text == "..") throw std::invalid_argument("a glob cannot have . or ..");
  Glob::Segment segment{{""}};
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("**")) {
      throw std::invalid_argument(R"(** must be a whole segment, as in "/a/**" or "/**/*.css")");
    }
    if (text.front() == '*') {
      segment.literals.emplace_back();
      continue;
    }
    refuse_foreign_syntax(text);
    if (text.front() == '\\' && text.size() > 1) text.remove_prefix(1);
    segment.literals.back() += text.front();
  }
  return segment;
}

}  // namespace

bool Glob::Segment::matches(std::string_view name) const {
  if (literals.size() == 1) return name == literals.front();
  if (!name.starts_with(literals.front())) return false;
  name.remove_prefix(literals.front().size());
  for (std::size_t i = 1; i + 1 < literals.size(); ++i) {
    const std::size_t at = name.find(literals[i]);
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + literals[i].size());
  }
  return name.ends_with(literals.back());
}

Glob::Glob(std::string_view text) {
  if (!text.starts_with('/')) {
    throw std::invalid_argument(R"(a glob starts with a slash, as in "/a/**" or "/**/*.css")");
  }
  if (text.find("//") != text.npos) throw std::invalid_argument("a glob cannot have //");
  const bool ends_in_slash = text.ends_with('/');
  for (text.remove_prefix(1); !text.empty();) {
    segments_.push_back(parse_segment(take_until(text, '/')));
  }
  if (ends_in_slash) segments_.push_back({{""}});
}

bool Glob::has_any_depth() const {
  return std::count(segments_.begin(), segments_.end(), Segment{}) > 0;
}

std::size_t Glob::base_depth() const {
  return static_cast<std::size_t>(std::find(segments_.begin(), segments_.end() - 1, Segment{}) -
                                  segments_.begin());
}

std::string_view Glob::rest_of(std::string_view path) const {
  path = below_depth(path, base_depth());
  for (auto segment = segments_.rbegin(); !segment->is_any_depth(); ++segment) {
    path = path.substr(0, path.rfind('/'));
  }
  return path.empty() ? path : path.substr(1);
}

std::string_view below_depth(std::string_view path, std::size_t depth) {
  for (; depth > 0 && !path.empty(); --depth) {
    path.remove_prefix(std::min(path.find('/', 1), path.size()));
  }
  return path;
}

}  // namespace baton::config
