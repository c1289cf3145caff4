#include "server/http/rule_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "config/http_values.hpp"
#include "core/percent.hpp"
#include "core/text.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

using Parameters = std::map<std::string_view, std::string>;

// A tenant may write these files, so what they can make one request cost is bounded.
constexpr std::size_t max_expanded_size = 16 * 1024;

/// Calls `read(line, number)` for each line that says something, and notes what it returns or
/// throws. `fail_closed(line, number)` then closes the paths of a line that might be a guard, and
/// says if it did.
template <class Read, class FailClosed>
void read_lines(std::string_view path, std::string_view text, RuleFaults& faults, const Read& read,
                const FailClosed& fail_closed) {
  std::string plain(without_bom(text));
  // Text that was pasted from a web page has these in place of spaces.
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (auto at = plain.find(no_break_space); at != plain.npos;
       at = plain.find(no_break_space, at)) {
    plain.replace(at, no_break_space.size(), "  ");
  }
  text = plain;
  std::size_t fault_count = 0;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    if (line = trim(line); line.empty() || line.starts_with('#')) continue;
    std::string fault;
    try {
      fault = read(line, number);
    } catch (const std::invalid_argument& error) {
      const char* outcome =
          fail_closed(line, number) ? "it may be a guard, so its paths are closed" : "skipped";
      fault = fmt::format("{}: {:.200}", outcome, error.what());
    }
    if (fault.empty() || ++fault_count > faults.most_per_file) continue;
    faults.lines.push_back(fmt::format("{}:{}: {}", path, number, fault));
  }
  if (fault_count <= faults.most_per_file) return;
  faults.lines.push_back(fmt::format("{}: {} more lines have mistakes; baton -t names all", path,
                                     fault_count - faults.most_per_file));
}

std::string_view first_word(std::string_view line) {
  return line.substr(0, line.find_first_of(" \t"));
}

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

std::uint16_t parse_status(std::string_view word) {
  const std::uint64_t status = parse_number(word).value_or(0);
  if (status == 200 || (status >= 301 && status <= 303) || status == 307 || status == 308 ||
      (status >= 400 && status <= 599)) {
    return static_cast<std::uint16_t>(status);
  }
  throw std::invalid_argument("expected the status 200, 301, 302, 303, 307, 308, 4xx or 5xx");
}

/// Netlify reads "old" as "/old".
std::string parse_source(std::string_view word) {
  const bool names_scheme = word.find("://") != word.npos;
  return (word.starts_with('/') || names_scheme ? "" : "/") + std::string(word);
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

/// Appends `text`, but lets `append_value(name)` stand in for each `:name` where it returns true.
/// The longest such name counts, so ":id_big" may be the value of :id and then "_big".
template <class Append>
void fill_in(std::string_view text, std::string& out, const Append& append_value) {
  while (contains(text, ':') && out.size() <= max_expanded_size) {
    out += take_until(text, ':');
    std::string_view name = placeholder_at({text.begin() - 1, text.end()});
    while (!name.empty() && !append_value(name)) name.remove_suffix(1);
    if (name.empty()) out += ':';
    text.remove_prefix(name.size());
  }
  out += text;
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

bool is_for_host(std::string_view path) {
  static const config::Regex names(
      R"(^/(_redirects|_headers|_routes\.json|_worker\.(js|js\.map|bundle)|netlify\.toml|)"
      R"(wrangler\.(toml|jsonc?))(\.gz|\.br|\.zst)?(/|$))",
      true);
  return path.size() > 1 && contains("_nw", to_lower(path[1])) && names.matches(path);
}

RuleFiles::RuleFiles(std::string_view redirects_text, std::string_view headers_text,
                     std::string tags, std::size_t max_faults)
    : faults{max_faults},
      redirects(redirects_text, guards, faults),
      headers(headers_text, guards, faults),
      version(std::move(tags)) {
  guards.seal();
}

std::size_t RuleFiles::memory_size() const {
  // Each of about ten blocks costs the allocator up to 32 bytes, and a fault is cut at some 250.
  return sizeof *this + 320 + version.size() + faults.lines.size() * 300 + guards.memory_size() +
         redirects.memory_size() + headers.memory_size();
}

Guards RuleFiles::guards_of(std::string_view name, std::string_view path, const Origin& origin,
                            bool ignore_case) const {
  Guards found = guards.match(name, origin, ignore_case);
  std::erase_if(found, [&](const Guard& guard) {
    // An earlier rule takes precedence over a forced error.
    return guard.kind == Guard::Kind::internal &&
           guard.line >
               std::min(redirects.first_line(name, origin), redirects.first_line(path, origin));
  });
  return found;
}

RedirectsFile::RedirectsFile(std::string_view text, RuleGuards& guards, RuleFaults& faults) {
  const auto read = [&](std::string_view line, std::size_t number) {
    return add_line(line, number, guards);
  };
  read_lines(redirects_path, text, faults, read, [&](std::string_view line, std::size_t number) {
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

HeadersFile::HeadersFile(std::string_view text, RuleGuards& guards, RuleFaults& faults) {
  Block block;
  const auto read = [&](std::string_view line, std::size_t /*number*/) {
    add_line(line, block, guards);
    return "";
  };
  read_lines(headers_path, text, faults, read, [&](std::string_view line, std::size_t /*number*/) {
    if (!might_be_password(line)) return false;
    if (block.meant.empty()) block.meant.emplace_back("/*");
    for (const std::string& pattern : block.meant) guards.add(pattern, {Guard::Kind::closed});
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
