#include "server/http/rule_files.hpp"

#include <algorithm>
#include <stdexcept>

#include "config/http_values.hpp"
#include "core/text.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

// A tenant may write these files, so what they can make one request cost is bounded.
constexpr std::size_t max_wildcard_rules = 1000;
constexpr std::size_t max_expanded_size = 16 * 1024;

/// Calls `read(line, number)` for each line that says something, and notes what it throws.
template <class Read>
void read_lines(std::string_view text, std::vector<RuleFault>& faults, const Read& read) {
  text = without_bom(text);
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    if (line.empty() || line.starts_with('#')) continue;
    try {
      read(line, number);
    } catch (const std::invalid_argument& error) {
      faults.push_back({number, error.what()});
    }
  }
}

/// Up to a comment.
std::vector<std::string_view> words_of(std::string_view line) {
  if (std::any_of(line.begin(), line.end(), [](char c) { return is_control(c) && c != '\t'; })) {
    throw std::invalid_argument("the line has a control character; save the file as UTF-8");
  }
  std::vector<std::string_view> words;
  for (; !line.empty() && !line.starts_with('#'); line = trim(line.substr(words.back().size()))) {
    words.push_back(line.substr(0, line.find_first_of(" \t")));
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
  if (!detaches && !contains(line, ':')) {
    throw std::invalid_argument(R"(expected a path, "Name: value" or "! Name")");
  }
  line.remove_prefix(detaches ? 1 : 0);
  const std::string name(trim(take_until(line, ':')));
  // Its value is a list of passwords, which must not go out as a header.
  if (equals_ignoring_case(name, "basic-auth")) {
    throw std::invalid_argument("Basic-Auth is not supported and guards nothing; use auth");
  }
  config::Node entry = config::string_node(std::string(detaches ? "" : line));
  entry.key = name;
  return config::as_header(entry);
}

}  // namespace

bool is_rule_file(std::string_view path) {
  return equals_ignoring_case(path, redirects_path) || equals_ignoring_case(path, headers_path);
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

const GlobSet::Ids& RuleIndex::match(const RuleQuery& query) {
  const std::string_view path = without_final_slash(query.target.path);
  ids_.clear();
  if (const auto exact = by_exact_path_.find(path); exact != by_exact_path_.end())
    ids_ = exact->second;
  globs_.match(path, scratch_, ids_);
  std::erase_if(ids_, [&](std::uint32_t rule) {
    return !patterns_[rule].takes_origin(query.host, query.is_https);
  });
  std::sort(ids_.begin(), ids_.end());
  ids_.erase(std::unique(ids_.begin(), ids_.end()), ids_.end());
  return ids_;
}

RedirectsFile::RedirectsFile(std::string_view text, std::vector<RuleFault>& faults) {
  read_lines(text, faults,
             [this](std::string_view line, std::size_t number) { add_line(line, number); });
}

/// A line is: source [parameter=value]... destination [status[!]] [condition]...
void RedirectsFile::add_line(std::string_view line, std::size_t number) {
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
  index_.add(std::move(pattern));
  rules_.push_back(std::move(rule));
}

std::optional<RedirectsFile::Match> RedirectsFile::match(const RuleQuery& query) {
  const Target& target = query.target;
  const GlobSet::Ids& numbers = index_.match(query);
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
      match.destination.resize(
          std::min(match.destination.find_first_of("?#"), match.destination.size()));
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

HeadersFile::HeadersFile(std::string_view text, std::vector<RuleFault>& faults) {
  bool has_pattern = false;
  read_lines(text, faults, [&](std::string_view line, std::size_t /*number*/) {
    if (line.starts_with('/') || line.starts_with('*') || is_url(line)) {
      has_pattern = false;  // The fields of a bad pattern must not go to the one before it.
      const std::string_view pattern = words_of(line).front();
      index_.add(RulePattern((pattern.starts_with('*') ? "/" : "") + std::string(pattern)));
      rules_.emplace_back();
      has_pattern = true;
    } else if (!has_pattern) {
      throw std::invalid_argument("a header needs a valid path above it");
    } else {
      // What is neither a path nor a header may have been meant as a path.
      has_pattern = line.starts_with('!') || contains(line, ':');
      rules_.back().push_back(parse_header(line));
    }
  });
}

void HeadersFile::match(const RuleQuery& query, std::string& lines) {
  for (const std::uint32_t number : index_.match(query)) {
    for (const auto& [name, value] : rules_[number]) {
      const std::size_t start = lines.size();
      fill_in(value, lines.append(name).append(":"), [&](std::string_view placeholder) {
        const auto text = index_.pattern(number).capture(query.target.path, placeholder);
        if (text) lines += encode_path(*text);
        return text.has_value();
      });
      if (lines.size() > max_expanded_size) return lines.resize(start);
      lines += '\n';
    }
  }
}

}  // namespace baton::http
