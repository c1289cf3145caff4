#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/string_list.hpp"

namespace baton::http {

/// Where a request was sent.
struct Origin {
  std::string host;  // In lower case, with no port and no final dot.
  bool is_https = false;
  bool is_any_host = false;  // For --deploy, which does not know the names of the site.
};

/// The patterns of one rule file. A pattern is a path or a URL, with `:name` for a segment and at
/// most one `*`, the splat, for any text. A final slash makes no difference. A host may have many
/// thousands of such files in memory, so a pattern takes little more than its text.
class RulePatterns {
 public:
  /// A rule's number is the order in which it was added. Throws std::invalid_argument.
  void add(std::string_view text);
  /// To be called between the last add() and the first match().
  void seal();

  /// The rules that match, in order. The result lasts until this thread's next call, on any object.
  const std::vector<std::uint32_t>& match(std::string_view path, const Origin& origin,
                                          bool ignore_case = false) const;
  /// What `:name` stands for in a path that `rule` matches. Nothing if it has no such name.
  std::optional<std::string_view> capture(std::uint32_t rule, std::string_view path,
                                          std::string_view name) const;
  std::size_t memory_size() const;

 private:
  // Each is "SCHEME:HOST/PATH", with the path decoded and each placeholder's name between NULs.
  StringList patterns_;
  std::size_t wildcard_count_ = 0;
  // A rule is filed under a hash of its literal segments. A shape has a bit for each of those.
  std::vector<std::uint32_t> shapes_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> rules_by_hash_;
};

/// `path` without a final slash, unless that is all of it.
std::string_view without_final_slash(std::string_view path);

/// The name of the placeholder that `text` starts with, as in ":name". Empty if there is none.
std::string_view placeholder_at(std::string_view text);

}  // namespace baton::http
