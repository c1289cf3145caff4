#include "config/glob.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "core/text.hpp"

namespace baton::config {
namespace {

/// Other tools give these a meaning, and a guard that silently matched nothing would be a leak.
void refuse_foreign_syntax(std::string_view rest) {
  if (contains("?[]{}", rest.front())) {
    throw std::invalid_argument(fmt::format(
        "a glob has only *, ** and {{name}}, so use a list for alternatives; for a literal {0}, "
        "write '\\{0}' in single quotes",
        rest.front()));
  }
  if (rest.size() >= 3 && rest.front() == '%' && parse_number(rest.substr(1, 2), 16)) {
    throw std::invalid_argument("globs match the decoded path, so write the character itself");
  }
}

/// The name in the `{name}` that `text` starts with, or empty.
std::string_view name_at(std::string_view text) {
  if (!text.starts_with('{') || !contains(text, '}')) return {};
  const std::string_view name = text.substr(1, text.find('}') - 1);
  const auto is_in_name = [](char c) { return is_alphanumeric(c) || c == '_'; };
  return std::all_of(name.begin(), name.end(), is_in_name) ? name : "";
}

bool has_name_in(const Glob::Segment& segment, std::string_view name) {
  return std::count(segment.names.begin(), segment.names.end(), name) > 0;
}

Glob::Segment parse_segment(std::string_view text, bool ignore_case) {
  if (text == "**") return {};
  if (text == "." || text == "..") throw std::invalid_argument("a glob cannot have . or ..");
  Glob::Segment segment{{""}};
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("**")) {
      throw std::invalid_argument(R"(** must be a whole segment, as in "/a/**" or "/**/*.css")");
    }
    if (const std::string_view name = name_at(text); text.front() == '*' || !name.empty()) {
      segment.literals.emplace_back();
      segment.names.emplace_back(name);
      if (!name.empty()) text.remove_prefix(name.size() + 1);
      continue;
    }
    refuse_foreign_syntax(text);
    if (text.front() == '\\' && text.size() > 1) text.remove_prefix(1);
    segment.literals.back() += ignore_case ? to_lower(text.front()) : text.front();
  }
  return segment;
}

}  // namespace

bool Glob::Segment::matches(std::string_view name, std::string_view wanted,
                            std::string_view* captured) const {
  if (literals.size() == 1) return name == literals.front();
  if (!name.starts_with(literals.front())) return false;
  name.remove_prefix(literals.front().size());
  if (!name.ends_with(literals.back())) return false;
  name.remove_suffix(literals.back().size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::size_t least = names[i].empty() ? 0 : 1;
    const bool is_last = i + 1 == names.size();
    const std::size_t size = is_last ? name.size() : name.find(literals[i + 1], least);
    if (size == name.npos || size < least) return false;
    if (captured != nullptr && names[i] == wanted) *captured = name.substr(0, size);
    if (!is_last) name.remove_prefix(size + literals[i + 1].size());
  }
  return true;
}

Glob::Glob(std::string_view text, bool ignore_case) : ignores_case_(ignore_case) {
  if (!text.starts_with('/')) {
    throw std::invalid_argument(R"(a glob starts with a slash, as in "/a/**" or "/**/*.css")");
  }
  if (text.find("//") != text.npos) throw std::invalid_argument("a glob cannot have //");
  const bool ends_in_slash = text.ends_with('/');
  for (text.remove_prefix(1); !text.empty();) {
    segments_.push_back(parse_segment(take_until(text, '/'), ignore_case));
  }
  if (ends_in_slash) segments_.push_back({{""}});
  check_names();
}

void Glob::check_names() const {
  std::set<std::string_view> taken{"host", "path", "rest"};
  for (auto segment = segments_.begin(); segment != segments_.end(); ++segment) {
    for (const std::string& name : segment->names) {
      if (name.empty()) continue;
      if (!taken.insert(name).second) {
        throw std::invalid_argument(fmt::format("the name {{{}}} is taken; choose another", name));
      }
      if (std::count(segments_.begin(), segment, Segment{}) > 0 &&
          std::count(segment, segments_.end(), Segment{}) > 0) {
        throw std::invalid_argument("a {name} cannot stand between two **; use a regex");
      }
    }
  }
}

Glob Glob::in_any_case() const {
  Glob glob = *this;
  glob.ignores_case_ = true;
  for (Segment& segment : glob.segments_) {
    for (std::string& literal : segment.literals) literal = lower_case(literal);
  }
  return glob;
}

bool Glob::has_name(std::string_view name) const {
  return !name.empty() &&
         std::any_of(segments_.begin(), segments_.end(),
                     [&](const Segment& segment) { return has_name_in(segment, name); });
}

std::string_view Glob::capture(std::string_view path, std::string_view name) const {
  const auto segment = std::find_if(segments_.begin(), segments_.end(),
                                    [&](const Segment& each) { return has_name_in(each, name); });
  // After a `**`, a segment's place is known only from the end.
  const bool is_from_end = std::count(segments_.begin(), segment, Segment{}) > 0;
  const auto depth = is_from_end
                         ? std::count(path.begin(), path.end(), '/') - (segments_.end() - segment)
                         : segment - segments_.begin();
  path = below_depth(path, static_cast<std::size_t>(depth));
  const std::string_view text = path.substr(1, path.find('/', 1) - 1);
  const std::string compared = ignores_case_ ? lower_case(text) : std::string(text);
  std::string_view captured = compared;
  segment->matches(compared, name, &captured);
  return text.substr(static_cast<std::size_t>(captured.data() - compared.data()), captured.size());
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
