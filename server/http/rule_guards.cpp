#include "server/http/rule_guards.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/text.hpp"

namespace baton::http {
namespace {

/// What every path that a pattern could have been meant to match starts with.
std::string literal_start(std::string_view pattern) {
  const std::size_t scheme = pattern.find("://");
  if (scheme != pattern.npos) {
    pattern.remove_prefix(std::min(pattern.find('/', scheme + 3), pattern.size()));
  }
  if (!pattern.starts_with('/')) return {};
  const auto is_plain = [](char c) { return is_alphanumeric(c) || contains("/-_", c); };
  pattern = {pattern.begin(), std::find_if_not(pattern.begin(), pattern.end(), is_plain)};
  return lower_case(without_final_slash(pattern.substr(0, pattern.find("//"))));
}

}  // namespace

void RuleGuards::add(std::string_view pattern, const Entry& entry) try {
  patterns_.add(pattern);
  entries_.push_back(entry);
} catch (const std::invalid_argument&) {
  std::string start = literal_start(pattern);
  if (closed_prefix_) start.erase(std::ranges::mismatch(start, *closed_prefix_).in1, start.end());
  closed_prefix_ = std::move(start);
}

void RuleGuards::add_password(std::string_view pattern, std::string_view pairs) {
  config::Users& users = users_.emplace_front();
  users_size_ += sizeof users + pairs.size();
  while (!(pairs = trim(pairs)).empty()) {
    std::string_view password = pairs.substr(0, pairs.find_first_of(" \t"));
    pairs.remove_prefix(password.size());
    const std::string_view name = take_until(password, ':');
    users_size_ += sizeof(config::Users::value_type) + 64;  // With the map's node.
    if (!password.empty())
      users.emplace(name, std::string(config::plain_password).append(password));
  }
  add(pattern, {{.kind = Guard::Kind::password, .users = &users}});
}

std::vector<RuleGuards::Entry> RuleGuards::match(std::string_view path, const Origin& origin,
                                                 bool ignore_case) const {
  std::vector<Entry> found;
  if (closed_prefix_ && lower_case(path).starts_with(*closed_prefix_)) {
    found.push_back({{Guard::Kind::closed}});
  }
  for (const std::uint32_t rule : patterns_.match(path, origin, ignore_case)) {
    found.push_back(entries_[rule]);
  }
  return found;
}

}  // namespace baton::http
