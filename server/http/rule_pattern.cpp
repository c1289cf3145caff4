#include "server/http/rule_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/text.hpp"
#include "server/http/target.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_segments = 32;  // Each costs a node in a trie.
// A tenant may write the rules, so what they can make one request cost is bounded.
constexpr std::size_t max_wildcard_rules = 1000;

std::size_t count_slashes(std::string_view text) {
  return static_cast<std::size_t>(std::count(text.begin(), text.end(), '/'));
}

/// People also write "/**" and "/**/*.js", where one splat means the same.
std::string with_plain_splat(std::string path) {
  for (const std::string_view spelling : {"**/*", "**"}) {
    const std::size_t at = path.find(spelling);
    if (at != path.npos) path.replace(at, spelling.size(), "*");
  }
  return path;
}

}  // namespace

RulePattern::RulePattern(std::string_view text) {
  text = take_origin(take_until(text, '#'));
  Target target;
  if (!text.starts_with('/') || !parse_target(text, target)) {
    throw std::invalid_argument("expected a path that starts with a slash, or a URL");
  }
  if (!target.query.empty()) {
    throw std::invalid_argument("a query is matched as in: /store id=:id /items/:id");
  }
  const std::string path = with_plain_splat(std::string(without_final_slash(target.path)));
  std::string_view after = path;
  const std::string_view before = take_until(after, '*');
  if (contains(after, '*')) throw std::invalid_argument("only one * is supported");
  if (count_slashes(path) > max_segments) throw std::invalid_argument("the path is too deep");
  if (contains(path, '*')) {
    add_splat(before, after);
  } else if (const std::string glob = to_glob(path); !names_.empty()) {
    globs_.emplace_back(glob);
  } else {
    exact_path_ = path;
  }
}

std::string_view RulePattern::take_origin(std::string_view text) {
  is_plain_only_ = text.starts_with("http://");
  if (!is_plain_only_ && !text.starts_with("https://")) return text;
  text.remove_prefix(text.find("//") + 2);
  host_ = lower_case(text.substr(0, text.find('/')));
  if (host_.empty() || host_.find_first_of(":*") != host_.npos) {
    throw std::invalid_argument("a port, placeholder or * in a host is not supported");
  }
  return text.size() == host_.size() ? "/" : text.substr(host_.size());
}

std::string RulePattern::to_glob(std::string_view text) {
  std::string glob;
  while (!text.empty()) {
    // The colon in "/wiki/Special:Search" is just a colon.
    const bool is_in_word = !glob.empty() && is_alphanumeric(glob.back());
    const std::string_view name = is_in_word ? "" : placeholder_at(text);
    if (name.empty()) {
      glob.append(contains("\\?[]{}%", text.front()) ? "\\" : "") += text.front();
    } else {
      glob += fmt::format("{{p{}}}", names_.size());
      names_.emplace_back(name);
    }
    text.remove_prefix(1 + name.size());
  }
  return glob;
}

/// A splat crosses slashes and a glob's `*` does not, so the splat becomes `*` and `**`.
void RulePattern::add_splat(std::string_view before, std::string_view after) {
  const std::string_view prefix = before.substr(before.rfind('/') + 1);
  const std::string_view suffix = after.substr(0, after.find('/'));
  if (contains(prefix, ':') || contains(suffix, ':')) {
    throw std::invalid_argument("a placeholder and a * in one segment are not supported");
  }
  splat_ = {count_slashes(before) - 1, count_slashes(after), prefix.size(), suffix.size()};
  const std::string start = to_glob(before);
  const std::string end = to_glob(after);
  if (suffix.empty()) {
    globs_.emplace_back(start + (prefix.empty() && after.empty() ? "**" : "*/**") + end);
  } else if (prefix.empty()) {
    globs_.emplace_back(start + "**/*" + end);
  } else {
    globs_.emplace_back(start + "*" + end);
    globs_.emplace_back(start + "*/**/*" + end);
  }
}

/// A proxy may have taken the TLS off, so "https://" takes either scheme.
bool RulePattern::takes_origin(const Origin& origin) const {
  return host_.empty() || (origin.host == host_ && !(is_plain_only_ && origin.is_https));
}

std::optional<std::string_view> RulePattern::capture(std::string_view path,
                                                     std::string_view name) const {
  if (const auto found = std::find(names_.begin(), names_.end(), name); found != names_.end()) {
    return globs_.back().capture(without_final_slash(path),
                                 fmt::format("p{}", found - names_.begin()));
  }
  if (name != "splat" || !splat_) return std::nullopt;
  if (splat_->segments_after + splat_->suffix_size > 0) path = without_final_slash(path);
  path = config::below_depth(path, splat_->segments_before);
  for (std::size_t i = 0; i < splat_->segments_after; ++i) path = path.substr(0, path.rfind('/'));
  if (path.empty()) return path;
  path.remove_suffix(splat_->suffix_size);
  return path.substr(1 + splat_->prefix_size);
}

void RuleIndex::add(RulePattern pattern) {
  const auto rule = static_cast<std::uint32_t>(patterns_.size());
  if (!pattern.exact_path().empty()) {
    by_exact_path_[pattern.exact_path()].push_back(rule);
  } else if (++wildcard_count_ > max_wildcard_rules) {
    throw std::invalid_argument("only 1,000 rules may have a * or a placeholder");
  }
  for (const config::Glob& glob : pattern.globs()) globs_.add(glob, rule);
  patterns_.push_back(std::move(pattern));
}

const GlobSet::Ids& RuleIndex::match(std::string_view path, const Origin& origin) const {
  thread_local GlobSet::Ids ids;
  path = without_final_slash(path);
  ids.clear();
  if (const auto exact = by_exact_path_.find(path); exact != by_exact_path_.end()) {
    ids = exact->second;
  }
  if (wildcard_count_ > 0) globs_.match(path, ids);
  std::erase_if(ids, [&](std::uint32_t rule) { return !patterns_[rule].takes_origin(origin); });
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

std::string_view without_final_slash(std::string_view path) {
  return path.size() > 1 && path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
}

std::string_view placeholder_at(std::string_view text) {
  if (text.size() < 2 || text[0] != ':' || !is_alphanumeric(text[1]) || is_digit(text[1]))
    return {};
  const auto is_in_name = [](char c) { return is_alphanumeric(c) || c == '_'; };
  return {text.begin() + 1, std::find_if_not(text.begin() + 1, text.end(), is_in_name)};
}

}  // namespace baton::http
