#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/pinned.hpp"
#include "server/http/rule_guards.hpp"
#include "server/http/target.hpp"

// The files _redirects and _headers, as Netlify and Cloudflare Pages define them.
namespace baton::http {

constexpr std::string_view redirects_path = "/_redirects";
constexpr std::string_view headers_path = "/_headers";
constexpr std::string_view default_404_page = "/404.html";
constexpr std::uint64_t max_rule_file_size = 1024 * 1024;

/// Whether a path below a root is one that those hosts read for themselves, and never serve.
bool is_for_host(std::string_view path);

/// What is wrong with the lines that baton cannot follow.
struct RuleFaults {
  std::size_t most_per_file;
  std::vector<std::string> lines;  // Each as "/FILE:LINE: MESSAGE".
};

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

class HeadersFile {
 public:
  HeadersFile(std::string_view text, RuleGuards& guards, RuleFaults& faults);

  /// Appends a line "Name:value" for each field of each rule that matches, and an empty line after
  /// each rule. An empty value takes the field away.
  void match(std::string_view path, const Origin& origin, std::string& lines) const;
  std::size_t memory_size() const;

 private:
  /// The path whose fields are being read.
  struct Block {
    std::vector<std::string> meant;  // Its pattern, and the stray words that may be meant as one.
    bool has_pattern = false;        // Whether that pattern is valid, and no stray line has come.
  };

  void add_line(std::string_view line, Block& block, RuleGuards& guards);

  RulePatterns patterns_;
  std::vector<std::string> fields_;  // For each rule, its lines of "Name:value".
};

/// One version of a root's two files, parsed. It never changes, so any thread may use it.
struct RuleFiles : Pinned {
  RuleFiles(std::string_view redirects_text, std::string_view headers_text, std::string tags,
            std::size_t max_faults = 20);

  bool has_guards() const { return !guards.empty(); }
  /// Those of `name`, which is `path` or one of its other names.
  Guards guards_of(std::string_view name, std::string_view path, const Origin& origin,
                   bool ignore_case) const;

  std::size_t memory_size() const;

  RuleFaults faults;
  RuleGuards guards;
  RedirectsFile redirects;
  HeadersFile headers;
  std::string version;
};

}  // namespace baton::http
