#include "server/http/rule_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "config/http_values.hpp"
#include "core/text.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

// A tenant may write these files, so what they can make one request cost is bounded.
constexpr std::size_t max_expanded_size = 16 * 1024;

/// Calls `read(line, number)` for each line that says something, and notes what it throws.
/// `fail_closed(line)` then closes the paths of a line that might be a guard, and says if it did.
template <class Read, class FailClosed>
void read_lines(std::string_view text, std::vector<RuleFault>& faults, const Read& read,
                const FailClosed& fail_closed) {
  text = without_bom(text);
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    if (line = trim(line); line.empty() || line.starts_with('#')) continue;
    try {
      read(line, number);
    } catch (const std::invalid_argument& error) {
      const char* outcome =
          fail_closed(line) ? "its paths are closed, as it may be a guard" : "skipped";
      faults.push_back({number, fmt::format("{}: {}", outcome, error.what())});
    }
  }
}

std::string_view first_word(std::string_view line) {
  return line.substr(0, line.find_first_of(" \t"));
}

/// A forced rule keeps the files at its paths from being served, so it may be all that protects
/// them. That is not so for one that picks a translation, or that moves a whole host.
bool might_be_guard(std::string_view line) {
  static const config::Regex refuses(R"(\brole\s*=|\s[45]\d\d!|\x00)", true);
  static const config::Regex is_forced(R"(\d!(\s|$))");
  static const config::Regex only_chooses(R"(\s(country|language|cookie)=|^https?://.*\s3\d\d!)",
                                          true);
  line = line.substr(0, line.find(" #"));
  return refuses.matches(line) || (is_forced.matches(line) && !only_chooses.matches(line));
}

/// Also if it is misspelled, or stands on the line of its path, or the file is UTF-16.
bool might_be_password(std::string_view line) {
  static const config::Regex mentions(R"(^(/\S*\s+)?basic.?auth|\x00)", true);
  return mentions.matches(line);
}

/// Up to a comment.
std::vector<std::string_view> words_of(std::string_view line) {
  if (std::any_of(line.begin(), line.end(), [](char c) { return is_control(c) && c != '\t'; })) {
    throw std::invalid_argument("the line has a control character; save the file as UTF-8");
  }
  std::vector<std::string_view> words;
  for (; !line.empty() && !line.starts_with('#'); line = trim(line.substr(words.back().size()))) {
    words.push_back(first_word(line));
  }
  return words;
}

bool is_url(std::string_view word) {
  return word.starts_with("http://") || word.starts_with("https://");
}

int parse_status(std::string_view word) {
  const std::uint64_t status = parse_number(word).value_or(0);
  if (status == 200 || (status >= 301 && status <= 303) || status == 307 || status == 308 ||
      (status >= 400 && status <= 599)) {
    return static_cast<int>(status);
  }
  throw std::invalid_argument("expected the status 200, 301, 302, 303, 307, 308, 4xx or 5xx");
}

std::string parse_destination(std::string_view word, int status) {
  if (!is_url(word)) return escaped_url(word.starts_with('/') ? word : "/" + std::string(word));
  if (status / 100 != 3) throw std::invalid_argument("baton is no proxy, so a URL needs a 3xx");
  std::string_view rest = word.substr(word.find("//") + 2);
  const std::string_view host = take_until(rest, '/');
  // Or a client could choose the host.
  if (host.empty() || !is_valid_host(host.substr(0, host.find_first_of("?#")))) {
    throw std::invalid_argument("the destination needs a plain host, with no placeholder");
  }
  return escaped_url(word);
}

/// Appends `text`, but lets `append_value(name)` stand in for each `:name` where it returns true.
template <class Append>
void fill_in(std::string_view text, std::string& out, const Append& append_value) {
  while (contains(text, ':') && out.size() <= max_expanded_size) {
    out += text.substr(0, text.find(':'));
    text.remove_prefix(text.find(':'));
    const std::string_view name = placeholder_at(text);
    if (name.empty() || !append_value(name)) out += text.substr(0, 1 + name.size());
    text.remove_prefix(1 + name.size());
  }
  out += text;
}

std::string decode_form_value(std::string_view text) {
  std::string value;
  while (!text.empty()) {
    const bool is_escape = text.size() >= 3 && text.front() == '%';
    const auto byte = is_escape ? parse_number(text.substr(1, 2), 16) : std::nullopt;
    const char plain = text.front() == '+' ? ' ' : text.front();
    value += byte ? static_cast<char>(*byte) : plain;
    text.remove_prefix(byte ? 3 : 1);
  }
  return value;
}

std::map<std::string_view, std::string> parameters_of(std::string_view query) {
  std::map<std::string_view, std::string> parameters;
  for (take_until(query, '?'); !query.empty();) {
    std::string_view value = take_until(query, '&');
    const std::string_view name = take_until(value, '=');
    parameters.emplace(name, decode_form_value(value));
  }
  return parameters;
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

bool is_for_host(std::string_view path) {
  static const config::Regex names(
      R"(^/(_redirects|_headers|_routes\.json|_worker\.(js|js\.map|bundle)|netlify\.toml|)"
      R"(wrangler\.(toml|jsonc?))(\.gz|\.br|\.zst)?(/|$))",
      true);
  return path.size() > 1 && contains("_nw", to_lower(path[1])) && names.matches(path);
}

Guards RuleFiles::guards_of(std::string_view name, std::string_view path, const Origin& origin,
                            bool ignore_case) const {
  Guards found;
  for (const auto& [guard, line] : guards.match(name, origin, ignore_case)) {
    if (line == 0 ||
        line <= std::min(redirects.first_line(name, origin), redirects.first_line(path, origin))) {
      found.push_back(guard);
    }
  }
  return found;
}

RedirectsFile::RedirectsFile(std::string_view text, RuleGuards& guards) {
  const auto read = [&](std::string_view line, std::size_t number) {
    add_line(line, number, guards);
  };
  read_lines(text, faults, read, [&](std::string_view line) {
    if (might_be_guard(line)) guards.add(first_word(line), {{Guard::Kind::closed}});
    return might_be_guard(line);
  });
}

/// A line is: source [parameter=value]... destination [status[!]] [condition]...
void RedirectsFile::add_line(std::string_view line, std::size_t number, RuleGuards& guards) {
  const std::vector<std::string_view> words = words_of(line);
  auto word = words.begin();
  RulePattern pattern(*word++);
  Rule rule{{.line = number, .status = 301}};
  for (; word != words.end() && contains(*word, '=') && !word->starts_with('/') && !is_url(*word);
       ++word) {
    std::string_view value = *word;
    const std::string_view name = take_until(value, '=');
    rule.parameters.emplace_back(name, value);
  }
  if (word == words.end() || parse_number(word->substr(0, word->find('!')))) {
    throw std::invalid_argument("the rule has no destination");
  }
  const std::string_view destination = *word++;
  if (word != words.end() && !contains(*word, '=')) {
    rule.outcome.is_forced = word->ends_with('!');
    rule.outcome.status =
        parse_status(word->substr(0, word->size() - (rule.outcome.is_forced ? 1 : 0)));
    ++word;
  }
  if (word != words.end()) {
    throw std::invalid_argument("conditions, such as Country, Language or Role, are not supported");
  }
  rule.outcome.destination = parse_destination(destination, rule.outcome.status);
  rule.outcome.is_fixed = !contains(destination, ':');
  index_.add(std::move(pattern));
  // On those hosts too, a rewrite can still lead to a path that a forced error hides.
  if (rule.outcome.is_forced && rule.outcome.status >= 400 && rule.parameters.empty()) {
    guards.add(words.front(), {{Guard::Kind::internal}, number});
  }
  rules_.push_back(std::move(rule));
}

std::optional<RedirectsFile::Match> RedirectsFile::match(const Target& target,
                                                         const Origin& origin) const {
  const GlobSet::Ids& numbers = index_.match(target.path, origin);
  const Parameters given = numbers.empty() ? Parameters() : parameters_of(target.query);
  const auto is_given = [&](const auto& parameter) {
    const auto found = given.find(parameter.first);
    return found != given.end() &&
           (parameter.second.starts_with(':') || found->second == parameter.second);
  };
  for (const std::uint32_t number : numbers) {
    const Rule& rule = rules_[number];
    if (!std::all_of(rule.parameters.begin(), rule.parameters.end(), is_given)) continue;
    Match match = rule.outcome;
    match.destination = destination_of(number, target, given);
    if (match.status / 100 != 3) {
      std::string_view url = match.destination;
      Target page;
      const bool is_path = parse_target(take_until(url, '#'), page) && !page.has_encoded_slash;
      match.destination = is_path ? std::move(page.path) : "";
      return match;
    }
    // "/a /a/" also matches /a/, and must not send that to itself.
    if (match.destination == target.sent_path && rule.parameters.empty()) continue;
    if (rule.parameters.empty() && !contains(match.destination, '?')) {
      add_query(match.destination, target);
    }
    return match;
  }
  return std::nullopt;
}

std::size_t RedirectsFile::first_line(std::string_view path, const Origin& origin) const {
  for (const std::uint32_t number : index_.match(path, origin)) {
    if (rules_[number].parameters.empty()) return rules_[number].outcome.line;
  }
  return SIZE_MAX;
}

std::string RedirectsFile::destination_of(std::uint32_t number, const Target& target,
                                          const Parameters& given) const {
  const Rule& rule = rules_[number];
  std::string url;
  fill_in(rule.outcome.destination, url, [&](std::string_view name) {
    if (const auto text = index_.pattern(number).capture(target.path, name)) {
      append_captured(url, *text, target);
      return true;
    }
    for (const auto& [parameter, value] : rule.parameters) {
      if (placeholder_at(value) != name) continue;
      url += encode_path(given.at(parameter));
      return true;
    }
    return false;
  });
  keep_on_site(url);
  return url;
}

HeadersFile::HeadersFile(std::string_view text, RuleGuards& guards) {
  std::string pattern;       // The last line that may have been meant as one.
  bool has_pattern = false;  // Whether it was valid.
  const auto read = [&](std::string_view line, std::size_t /*number*/) {
    const bool is_path = line.starts_with('/') || line.starts_with('*') || is_url(line);
    if (is_path || !(line.starts_with('!') || contains(line, ':') || might_be_password(line))) {
      has_pattern = false;  // The fields of a bad pattern must not go to the one before it.
      pattern.assign(line.starts_with('*') ? "/" : "") += first_word(line);
    }
    std::string_view value = line;
    if (has_pattern && equals_ignoring_case(trim(take_until(value, ':')), "basic-auth")) {
      return guards.add_password(pattern, value);
    }
    if (might_be_password(line)) {
      throw std::invalid_argument(R"(expected "Basic-Auth: name:password" below a valid path)");
    }
    if (has_pattern) return rules_.back().push_back(parse_header(line));
    if (!is_path)
      throw std::invalid_argument(R"(expected a path, or "Name: value" below a valid one)");
    index_.add(RulePattern(pattern));
    rules_.emplace_back();
    has_pattern = true;
  };
  read_lines(text, faults, read, [&](std::string_view line) {
    if (might_be_password(line)) guards.add(pattern, {{Guard::Kind::closed}});
    return might_be_password(line);
  });
}

void HeadersFile::match(std::string_view path, const Origin& origin, std::string& lines) const {
  for (const std::uint32_t number : index_.match(path, origin)) {
    for (const config::Header& header : rules_[number]) {
      const std::size_t start = lines.size();
      fill_in(header.value, lines.append(header.name).append(":"),
              [&](std::string_view placeholder) {
                const auto text = index_.pattern(number).capture(path, placeholder);
                if (text) lines += encode_path(*text);
                return text.has_value();
              });
      if (lines.size() > max_expanded_size) return lines.resize(start);
      lines += '\n';
    }
  }
}

}  // namespace baton::http
