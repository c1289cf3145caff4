#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/rule_guards.hpp"
#include "server/http/rule_lines.hpp"
#include "server/http/target.hpp"

namespace baton::http {

constexpr std::string_view redirects_path = "/_redirects";

class RedirectsFile {
 public:
  struct Match {
    std::size_t line = 0;
    int status = 0;
    bool is_forced = false;  // Whether it applies even where there is a file.
    bool is_proxy = false;   // Whether it names a backend, which only the config may do.
    bool is_fixed = false;   // Whether the destination owes nothing to the request.
    /// A Location for a redirect. Otherwise a decoded path, or empty if it is none.
    std::string destination;
  };

  RedirectsFile(std::string_view text, RuleGuards& guards, RuleFaults& faults);

  /// The first rule that matches.
  std::optional<Match> match(const Target& target, const Origin& origin) const;
  /// The line of the first rule that matches with any query, or else the largest number.
  std::size_t first_line(std::string_view path, const Origin& origin) const;
  std::size_t memory_size() const;

 private:
  struct Rule {
    std::uint32_t line = 0;
    std::uint16_t status = 301;
    bool is_forced = false;
    bool is_proxy = false;
  };

  std::string_view add_line(std::string_view line, std::size_t number, RuleGuards& guards);
  std::string destination_of(std::uint32_t number, const Target& target,
                             const std::map<std::string_view, std::string>& named) const;

  // Each of these has an item for each rule.
  RulePatterns patterns_;
  std::vector<Rule> rules_;
  StringList destinations_;  // With their placeholders.
  StringList parameters_;    // As "name=value ", where a value may be a placeholder.
};

}  // namespace baton::http
