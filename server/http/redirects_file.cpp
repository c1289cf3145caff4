#include "server/http/redirects_file.hpp"

#include <stdexcept>

#include "config/regex.hpp"
#include "core/percent.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

using Parameters = std::map<std::string_view, std::string>;

enum class Stake { none, own_paths, any_path };

/// What would be left open if a line were skipped. A forced rule keeps the files at its paths from
/// being served, so it may be all that protects them, unless the client can choose not to meet it.
Stake stake_of(std::string_view line) {
  static const config::Regex refuses(R"(\brole\s*=|\s[45]\d\d\s*!|\x00)", true);
  static const config::Regex is_forced(R"(\d\s*!(\s|$))");
  static const config::Regex only_chooses(R"(\s(country|language|cookie)=|^\S*\?)", true);
  line = line.substr(0, line.find(" #"));
  if (refuses.matches(line)) return Stake::any_path;
  return is_forced.matches(line) && !only_chooses.matches(line) ? Stake::own_paths : Stake::none;
}

std::uint16_t parse_status(std::string_view word) {
  const std::uint64_t status = parse_number(word).value_or(0);
  if (status == 200 || (status >= 301 && status <= 303) || status == 307 || status == 308 ||
      (status >= 400 && status <= 599)) {
    return static_cast<std::uint16_t>(status);
  }
  throw std::invalid_argument("expected the status 200, 301, 302, 303, 307, 308, 4xx or 5xx");
}

std::string parse_destination(std::string_view word, int status) {
  if (!word.starts_with('/') && !is_url(word)) {
    throw std::invalid_argument("a destination starts with /, http:// or https://");
  }
  if (!is_url(word) && !word.starts_with("//")) return escaped_url(word);
  if (status / 100 != 3) throw std::invalid_argument("another host needs a 3xx");
  std::string_view rest = word.substr(word.find("//") + 2);
  const std::string_view host = take_until(rest, '/');
  // Or a client could choose the host.
  if (host.empty() || host.starts_with(':') ||
      !is_valid_host(host.substr(0, host.find_first_of("?#")))) {
    throw std::invalid_argument("the destination needs a plain host, with no placeholder");
  }
  return escaped_url(word);
}

Parameters parameters_of(std::string_view query) {
  Parameters parameters;
  for (take_until(query, '?'); !query.empty();) {
    std::string_view value = take_until(query, '&');
    const std::string_view name = take_until(value, '=');
    parameters.emplace(name, decode_form_value(value));
  }
  return parameters;
}

/// Whether a query has all that a rule wants. Sets `named` to the values of its placeholders.
bool take_parameters(std::string_view wanted, const Parameters& given, Parameters& named) {
  while (!wanted.empty()) {
    std::string_view value = take_until(wanted, ' ');
    const auto found = given.find(take_until(value, '='));
    if (found == given.end() || (!value.starts_with(':') && found->second != value)) return false;
    named.emplace(placeholder_at(value), found->second);
  }
  return true;
}

}  // namespace

RedirectsFile::RedirectsFile(std::string_view text, RuleGuards& guards, RuleFaults& faults) {
  const auto read = [&](std::string_view line, std::size_t number) {
    return add_line(line, number, guards);
  };
  read_rule_lines(
      redirects_path, text, faults, read, [&](std::string_view line, std::size_t number) {
        const Stake stake = stake_of(line);
        return stake != Stake::none &&
               guards.add(first_word(line), {.kind = Guard::Kind::closed, .line = number},
                          stake == Stake::any_path);
      });
  patterns_.seal();
  rules_.shrink_to_fit();
  destinations_.shrink_to_fit();
  parameters_.shrink_to_fit();
}

std::size_t RedirectsFile::memory_size() const {
  return patterns_.memory_size() + rules_.capacity() * sizeof(Rule) + destinations_.memory_size() +
         parameters_.memory_size();
}

/// A line is: source [parameter=value]... destination [status[!]] [condition]...
/// Returns a warning, or empty.
std::string_view RedirectsFile::add_line(std::string_view line, std::size_t number,
                                         RuleGuards& guards) {
  const std::vector<std::string_view> words = words_of(line);
  auto word = words.begin() + 1;
  std::string parameters;
  for (; word != words.end() && contains(*word, '=') && !word->starts_with('/') && !is_url(*word);
       ++word) {
    parameters.append(*word) += ' ';
  }
  if (word != words.end() && contains(words.back(), '=') && word != words.end() - 1) {
    throw std::invalid_argument("conditions, such as Country, Language or Role, are not supported");
  }
  if (word == words.end() || parse_number(word->substr(0, word->find('!')))) {
    throw std::invalid_argument("the rule has no destination");
  }
  if (words.end() - word > 2) throw std::invalid_argument("a word follows the status");
  Rule rule{static_cast<std::uint32_t>(number)};
  if (word != words.end() - 1) {
    rule.is_forced = words.back().ends_with('!');
    rule.status =
        parse_status(words.back().substr(0, words.back().size() - (rule.is_forced ? 1 : 0)));
  }
  rule.is_proxy = rule.status == 200 && is_url(*word);
  const std::string destination = rule.is_proxy ? "" : parse_destination(*word, rule.status);
  const std::string source = parse_source(words.front());
  patterns_.add(source);
  rules_.push_back(rule);
  destinations_.push_back(destination);
  parameters_.push_back(parameters);
  // On those hosts too, a rewrite can still lead to a path that a forced error hides.
  if (rule.is_forced && rule.status >= 400 && parameters.empty()) {
    guards.add(source, {.kind = Guard::Kind::internal, .line = number});
  }
  if (!rule.is_proxy) return {};
  if (rule.is_forced && parameters.empty()) {
    guards.add(source, {.kind = Guard::Kind::closed, .line = number, .is_only_for_files = true});
  }
  return "answers 502: a rule file cannot name a backend; set `proxy` on a route in the config";
}

std::optional<RedirectsFile::Match> RedirectsFile::match(const Target& target,
                                                         const Origin& origin) const {
  std::optional<Parameters> given;
  for (const std::uint32_t number : patterns_.match(target.path, origin)) {
    const bool has_parameters = !parameters_[number].empty();
    if (has_parameters && !given) given = parameters_of(target.query);
    Parameters named;
    if (has_parameters && !take_parameters(parameters_[number], *given, named)) continue;
    const Rule& rule = rules_[number];
    Match match{rule.line,
                rule.status,
                rule.is_forced,
                rule.is_proxy,
                !contains(destinations_[number], ':'),
                destination_of(number, target, named)};
    if (match.status / 100 != 3) {
      std::string_view url = match.destination;
      Target page;
      const bool is_path = parse_target(take_until(url, '#'), page) && !page.has_encoded_slash;
      match.destination = is_path ? std::move(page.path) : "";
      return match;
    }
    // "/a /a/" also matches /a/, and must not send that to itself.
    if (match.destination == target.sent_path && !has_parameters) continue;
    if (!has_parameters && !contains(match.destination, '?')) add_query(match.destination, target);
    return match;
  }
  return std::nullopt;
}

std::size_t RedirectsFile::first_line(std::string_view path, const Origin& origin) const {
  for (const std::uint32_t number : patterns_.match(path, origin)) {
    if (parameters_[number].empty()) return rules_[number].line;
  }
  return SIZE_MAX;
}

std::string RedirectsFile::destination_of(std::uint32_t number, const Target& target,
                                          const Parameters& named) const {
  std::string url;
  fill_in(destinations_[number], url, [&](std::string_view name) {
    auto text = patterns_.capture(number, target.path, name);
    // The splat of "/blog*" may start with a slash.
    if (text && text->starts_with('/') && url.ends_with('/')) text->remove_prefix(1);
    if (text) append_captured(url, *text, target);
    if (!text && named.contains(name)) url += encode_path(named.at(name));
    return text || named.contains(name);
  });
  if (!destinations_[number].starts_with("//")) keep_on_site(url);
  return url;
}

}  // namespace baton::http
