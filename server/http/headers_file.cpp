#include "server/http/headers_file.hpp"

#include <stdexcept>

#include "config/http_values.hpp"
#include "config/regex.hpp"
#include "core/percent.hpp"

namespace baton::http {
namespace {

/// Also if it is misspelled, or stands on the line of its path, or the file is UTF-16.
bool might_be_password(std::string_view line) {
  static const config::Regex mentions(R"(^(/\S*\s+)?basic.?auth|\x00)", true);
  return mentions.matches(line);
}

/// Past a few, one pattern for everything stands for the rest, so that the work stays bounded.
void add_as_patterns(const std::vector<std::string_view>& words,
                     std::vector<std::string>& patterns) {
  constexpr std::size_t most = 16;
  for (const std::string_view word : words) {
    if (patterns.size() == most) patterns.emplace_back("/*");
    if (patterns.size() > most) return;
    patterns.push_back(parse_source(word));
  }
}

/// A client's text must not be able to add an item or a parameter to a field.
bool is_plain_in_field(char c) {
  return is_alphanumeric(c) || contains("-._~/:@+=", c);
}

config::Header parse_header(std::string_view line) {
  const bool detaches = line.starts_with('!');
  line.remove_prefix(detaches ? 1 : 0);
  const std::string name(trim(take_until(line, ':')));
  config::Node entry = config::string_node(std::string(detaches ? "" : line));
  entry.key = name;
  return config::as_header(entry);
}

}  // namespace

HeadersFile::HeadersFile(std::string_view text, RuleGuards& guards, RuleFaults& faults) {
  Block block;
  const auto read = [&](std::string_view line, std::size_t /*number*/) {
    add_line(line, block, guards);
    return "";
  };
  read_rule_lines(headers_path, text, faults, read,
                  [&](std::string_view line, std::size_t /*number*/) {
                    if (!might_be_password(line)) return false;
                    if (block.meant.empty()) block.meant.emplace_back("/*");
                    for (const std::string& pattern : block.meant)
                      guards.add(pattern, {Guard::Kind::closed});
                    return true;
                  });
  patterns_.seal();
}

void HeadersFile::add_line(std::string_view line, Block& block, RuleGuards& guards) {
  std::string_view value = line;
  const std::string_view name = trim(take_until(value, ':'));
  if (!block.meant.empty() && equals_ignoring_case(name, "basic-auth")) {
    for (const std::string& pattern : block.meant) guards.add_password(pattern, value);
    return;
  }
  const bool is_path = line.starts_with('/') || line.starts_with('*') || is_url(line);
  const bool is_field = line.starts_with('!') || (contains(line, ':') && !contains(name, '/'));
  if (is_path) block.meant.clear();
  if (is_path || !is_field) {
    block.has_pattern = false;  // The fields of a bad pattern must not go to the one before it.
    add_as_patterns(words_of(line), block.meant);
  }
  if (might_be_password(line)) {
    throw std::invalid_argument(R"(expected "Basic-Auth: name:password" below a path)");
  }
  if (is_path) {
    patterns_.add(block.meant.front());
    fields_.emplace_back();
    block.has_pattern = true;
    return;
  }
  if (!block.has_pattern) {
    throw std::invalid_argument(R"(expected a path, or "Name: value" below a valid one)");
  }
  const config::Header header = parse_header(line);
  fields_.back().append(header.name).append(":").append(header.value) += '\n';
}

std::size_t HeadersFile::memory_size() const {
  std::size_t size = patterns_.memory_size() + fields_.capacity() * sizeof(std::string);
  for (const std::string& lines : fields_) size += lines.capacity();
  return size;
}

void HeadersFile::match(std::string_view path, const Origin& origin, std::string& lines) const {
  for (const std::uint32_t number : patterns_.match(path, origin)) {
    for (std::string_view fields = fields_[number]; !fields.empty();) {
      const std::size_t start = lines.size();
      std::string_view value = take_until(fields, '\n');
      lines.append(take_until(value, ':')) += ':';
      fill_in(value, lines, [&](std::string_view name) {
        const auto text = patterns_.capture(number, path, name);
        if (text) lines += percent_encoded(*text, is_plain_in_field);
        return text.has_value();
      });
      if (lines.size() > max_expanded_size) return lines.resize(start);
      lines += '\n';
    }
    if (!lines.empty()) lines += '\n';
  }
}

}  // namespace baton::http
