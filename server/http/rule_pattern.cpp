#include "server/http/rule_pattern.hpp"

#include <algorithm>
#include <stdexcept>

#include "config/glob.hpp"
#include "core/text.hpp"
#include "server/http/target.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_segments = 32;  // A shape has a bit for each.
// A tenant may write the rules, so what they can make one request cost is bounded.
constexpr std::size_t max_wildcard_rules = 1000;
constexpr std::size_t max_name_size = 64;
constexpr std::string_view wildcards{"*\0", 2};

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

/// Cuts "SCHEME://HOST" off a URL. A proxy may have taken the TLS off, so "https" takes any scheme.
std::string take_origin(std::string_view& text) {
  const bool is_plain = text.starts_with("http://");
  if (!is_plain && !text.starts_with("https://")) return ":";
  text.remove_prefix(text.find("//") + 2);
  const std::string_view host = text.substr(0, text.find('/'));
  if (host.empty() || host.find_first_of(":*") != host.npos) {
    throw std::invalid_argument("a port, placeholder or * in a host is not supported");
  }
  text = text.size() == host.size() ? "/" : text.substr(host.size());
  return (is_plain ? "http:" : ":") + lower_case(host);
}

std::string parse_path(std::string_view text) {
  Target target;
  if (!text.starts_with('/') || !parse_target(text, target)) {
    throw std::invalid_argument("expected a path that starts with a slash, or a URL");
  }
  if (!target.query.empty()) {
    throw std::invalid_argument("a query is matched as in: /store id=:id /items/:id");
  }
  const std::string path = with_plain_splat(std::string(without_final_slash(target.path)));
  if (std::ranges::count(path, '*') > 1) throw std::invalid_argument("only one * is supported");
  if (count_slashes(path) > max_segments) throw std::invalid_argument("the path is too deep");
  std::string marked;
  for (text = path; !text.empty();) {
    // The colon in "/wiki/Special:Search" is just a colon.
    const bool is_in_word = !marked.empty() && is_alphanumeric(marked.back());
    const std::string_view name = is_in_word ? "" : placeholder_at(text);
    if (name.empty()) marked += text.front();
    if (!name.empty()) marked.append(1, '\0').append(name) += '\0';
    text.remove_prefix(1 + name.size());
  }
  return marked;
}

/// The segments before the splat's that have no placeholder.
std::uint32_t shape_of(std::string_view pattern) {
  std::uint32_t shape = 0;
  take_until(pattern, '/');
  for (std::uint32_t bit = 1; !pattern.empty(); bit <<= 1) {
    const std::string_view segment = take_until(pattern, '/');
    if (contains(segment, '*') && contains(segment, '\0')) {
      throw std::invalid_argument("a placeholder and a * in one segment are not supported");
    }
    if (contains(segment, '*')) break;
    if (!contains(segment, '\0')) shape |= bit;
  }
  return shape;
}

std::uint32_t hash_of(std::string_view path, std::uint32_t shape) {
  thread_local std::string key;
  key.clear();
  for (take_until(path, '/'); shape != 0; shape >>= 1) {
    const std::string_view segment = take_until(path, '/');
    if ((shape & 1) != 0) std::ranges::transform(segment, std::back_inserter(key), to_lower);
    key += '/';
  }
  return static_cast<std::uint32_t>(StringHash()(key));
}

/// One attempt to match a path, which notes what the placeholder called `wanted` took.
struct Matcher {
  bool matches(std::string_view pattern, std::string_view whole_path) {
    const std::string_view path = without_final_slash(whole_path);
    const std::size_t star = pattern.find('*');
    if (star == pattern.npos) return matches_segments(pattern, path);
    const std::string_view head = pattern.substr(0, pattern.rfind('/', star));
    const std::string_view prefix = pattern.substr(head.size() + 1, star - head.size() - 1);
    const std::string_view after = pattern.substr(star + 1);
    const std::string_view suffix = after.substr(0, after.find('/'));
    std::string_view splat = config::below_depth(path, count_slashes(head));
    if (!matches_segments(head, path.substr(0, path.size() - splat.size()))) return false;
    const std::size_t depth = count_slashes(splat);
    if (depth < count_slashes(after) + (prefix.empty() && suffix.empty() ? 0 : 1)) return false;
    const std::string_view tail = config::below_depth(splat, depth - count_slashes(after));
    splat.remove_suffix(tail.size());
    if (after.empty()) splat = whole_path.substr(path.size() - splat.size());
    splat.remove_prefix(splat.empty() ? 0 : 1);
    if (!splat.starts_with(prefix)) return false;
    splat.remove_prefix(prefix.size());
    if (!splat.ends_with(suffix) || !matches_segments(after.substr(suffix.size()), tail)) {
      return false;
    }
    if (wanted == "splat" && !captured) captured = splat.substr(0, splat.size() - suffix.size());
    return true;
  }

  /// A placeholder takes at least one character, and as few as it can, within one segment.
  bool matches_segments(std::string_view pattern, std::string_view path) {
    while (true) {
      const bool is_last = !contains(pattern, '\0');
      const std::string_view literal = take_until(pattern, '\0');
      if (is_last || !path.starts_with(literal)) return is_last && path == literal;
      path.remove_prefix(literal.size());
      const std::string_view name = take_until(pattern, '\0');
      const std::string_view next = pattern.substr(0, pattern.find_first_of({"/\0", 2}));
      const std::string_view segment = path.substr(0, path.find('/'));
      const bool ends_segment = !pattern.substr(next.size()).starts_with('\0');
      const std::size_t size = ends_segment ? segment.size() - next.size() : segment.find(next, 1);
      if (size == 0 || size > segment.size()) return false;
      if (name == wanted && !captured) captured = path.substr(0, size);
      path.remove_prefix(size);
    }
  }

  std::string_view wanted;
  std::optional<std::string_view> captured;
};

}  // namespace

void RulePatterns::add(std::string_view text) {
  text = take_until(text, '#');
  const std::string origin = take_origin(text);
  const std::string path = parse_path(text);
  const std::uint32_t shape = shape_of(path);
  if (path.find_first_of(wildcards) != path.npos && ++wildcard_count_ > max_wildcard_rules) {
    throw std::invalid_argument("only 1,000 rules may have a * or a placeholder");
  }
  if (std::ranges::count(shapes_, shape) == 0) shapes_.push_back(shape);
  rules_by_hash_.emplace_back(hash_of(path, shape), patterns_.size());
  patterns_.push_back(origin + path);
}

void RulePatterns::seal() {
  std::ranges::sort(rules_by_hash_);
  rules_by_hash_.shrink_to_fit();
  patterns_.shrink_to_fit();
}

const std::vector<std::uint32_t>& RulePatterns::match(std::string_view path, const Origin& origin,
                                                      bool ignore_case) const {
  const auto matches = [&](std::string_view pattern) {
    if (!take_until(pattern, ':').empty() && origin.is_https) return false;
    const std::string_view host = pattern.substr(0, pattern.find('/'));
    pattern.remove_prefix(host.size());
    if (!host.empty() && host != origin.host && !origin.is_any_host) return false;
    return ignore_case ? Matcher().matches(lower_case(pattern), lower_case(path))
                       : Matcher().matches(pattern, path);
  };
  thread_local std::vector<std::uint32_t> rules;
  rules.clear();
  for (const std::uint32_t shape : shapes_) {
    const std::uint32_t hash = hash_of(path, shape);
    for (auto entry = std::ranges::lower_bound(rules_by_hash_, std::pair(hash, 0U));
         entry != rules_by_hash_.end() && entry->first == hash; ++entry) {
      if (matches(patterns_[entry->second])) rules.push_back(entry->second);
    }
  }
  std::ranges::sort(rules);
  rules.erase(std::unique(rules.begin(), rules.end()), rules.end());
  return rules;
}

std::optional<std::string_view> RulePatterns::capture(std::uint32_t rule, std::string_view path,
                                                      std::string_view name) const {
  Matcher matcher{name};
  matcher.matches(patterns_[rule].substr(patterns_[rule].find('/')), path);
  return matcher.captured;
}

std::size_t RulePatterns::memory_size() const {
  return patterns_.memory_size() + shapes_.capacity() * sizeof shapes_[0] +
         rules_by_hash_.capacity() * sizeof rules_by_hash_[0];
}

std::string_view without_final_slash(std::string_view path) {
  return path.size() > 1 && path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
}

std::string_view placeholder_at(std::string_view text) {
  if (!text.starts_with(':')) return {};
  text = text.substr(1, max_name_size);
  const auto is_in_name = [](char c) { return is_alphanumeric(c) || c == '_' || c == '-'; };
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, is_in_name));
  return name.substr(0, name.find_last_not_of('-') + 1);
}

}  // namespace baton::http
