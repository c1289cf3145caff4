#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/http/rule_guards.hpp"
#include "server/http/rule_lines.hpp"

namespace baton::http {

constexpr std::string_view headers_path = "/_headers";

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

}  // namespace baton::http
