#include "server/http/rule_guards.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/text.hpp"

namespace baton::http {
namespace {

/// What every path that a pattern could have been meant to match starts with.
std::string literal_start(std::string_view pattern) {
  const std::size_t scheme = pattern.find("://");
  if (scheme != pattern.npos) {
    pattern.remove_prefix(std::min(pattern.find('/', scheme + 3), pattern.size()));
  }
  const auto is_plain = [](char c) { return is_alphanumeric(c) || contains("/-_.", c); };
  pattern = {pattern.begin(), std::find_if_not(pattern.begin(), pattern.end(), is_plain)};
  pattern = pattern.substr(0, std::min(pattern.find("//"), pattern.find("/.")));
  return pattern.starts_with('/') ? lower_case(pattern) : "/";
}

}  // namespace

bool RuleGuards::add(std::string_view pattern, const Guard& guard, bool may_close_site) try {
  patterns_.add(pattern);
  guards_.push_back(guard);
  return true;
} catch (const std::invalid_argument&) {
  std::string start = literal_start(pattern);
  if (start == "/" && !may_close_site) return false;
  size_of_rest_ += 2 * sizeof(std::string) + start.size();
  closed_prefixes_.push_back(std::move(start));
  return true;
}

void RuleGuards::seal() {
  patterns_.seal();
  std::vector<std::string> all = std::exchange(closed_prefixes_, {});
  std::ranges::sort(all);
  for (std::string& prefix : all) {
    if (closed_prefixes_.empty() || !prefix.starts_with(closed_prefixes_.back())) {
      closed_prefixes_.push_back(std::move(prefix));
    }
  }
}

void RuleGuards::add_password(std::string_view pattern, std::string_view pairs) {
  config::Users& users = users_.emplace_front();
  size_of_rest_ += sizeof(config::Users) + pairs.size();
  while (!(pairs = trim(pairs)).empty() && !pairs.starts_with('#')) {
    std::string_view password = pairs.substr(0, pairs.find_first_of(" \t"));
    pairs.remove_prefix(password.size());
    const std::string_view name = take_until(password, ':');
    size_of_rest_ += sizeof(config::Users::value_type) + 64;  // With the map's node.
    if (password.empty()) continue;
    users.emplace(name, std::string(config::plain_password).append(password));
  }
  add(pattern, {.kind = Guard::Kind::password, .users = &users});
}

Guards RuleGuards::match(std::string_view path, const Origin& origin, bool ignore_case) const {
  Guards found;
  const std::string folder = closed_prefixes_.empty() ? "" : lower_case(path) + '/';
  const auto after = std::ranges::upper_bound(closed_prefixes_, folder);
  if (after != closed_prefixes_.begin() && folder.starts_with(after[-1]))
    found.push_back({Guard::Kind::closed});
  for (const std::uint32_t rule : patterns_.match(path, origin, ignore_case)) {
    found.push_back(guards_[rule]);
  }
  return found;
}

}  // namespace baton::http
