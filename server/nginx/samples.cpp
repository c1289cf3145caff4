#include "server/nginx/samples.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

using Paths = std::set<std::string>;

constexpr std::size_t max_examples = 8;

Names examples_of(std::string_view regex);

Names examples_of_atom(std::string_view atom) try {
  if (atom.starts_with('(')) {
    const std::size_t start = atom.starts_with("(?") ? atom.find_first_of(":>)") + 1 : 1;
    return examples_of(atom.substr(start, atom.size() - start - 1));
  }
  if (atom.size() == 1 && !contains(".^$", atom.front())) return {std::string(atom)};
  const config::Regex regex('^' + std::string(atom) + '$');
  for (const char c : "_z1" + std::string(atom) + "/-") {
    if (regex.matches({&c, 1})) return {{c}};
  }
  return {""};
} catch (const std::invalid_argument&) {
  return {""};  // It is a part of a longer escape, such as \x41.
}

/// Some texts that the regex matches, the first of them with each optional part.
Names examples_of(std::string_view regex) {
  Names texts{""};
  while (!regex.empty() && regex.front() != '|') {
    const std::string_view atom = first_atom(regex);
    regex.remove_prefix(atom.size());
    Names endings = examples_of_atom(atom);
    if (regex.starts_with('{')) {
      std::string_view bounds = take_until(regex, '}').substr(1);
      const std::uint64_t least = parse_number(take_until(bounds, ',')).value_or(1);
      endings = {"", endings.front()};
      for (std::uint64_t i = 0; i < least; ++i) endings.front() += endings.back();
      endings.pop_back();
    }
    if (regex.starts_with('?') || regex.starts_with('*')) endings.emplace_back();
    regex.remove_prefix(std::min(regex.find_first_not_of("*+?"), regex.size()));
    Names longer;
    for (const std::string& ending : endings) {
      for (const std::string& text : texts) longer.push_back(text + ending);
    }
    longer.resize(std::min(longer.size(), max_examples));
    texts = std::move(longer);
  }
  for (std::string& text : regex.empty() ? Names() : examples_of(regex.substr(1))) {
    if (texts.size() < max_examples) texts.push_back(std::move(text));
  }
  return texts;
}

/// Each start is tried with each ending. "_" stands for any name, since few locations start so.
struct Parts {
  Paths whole;
  Paths starts{"/", "/_/"};
  Paths endings{"", "_"};

  /// A server may have thousands of redirects, so only routes that lead to files are combined.
  void add(const Match& match, bool is_combined) {
    (is_combined && !match.is_exact ? starts : whole).insert(match.prefix);
    if (match.is_exact) return;
    if (!match.prefix.ends_with('/')) (is_combined ? starts : whole).insert(match.prefix + '/');
    for (const auto* patterns : {&match.regexes, &match.exceptions}) {
      for (const PatternPointer& pattern : *patterns) add(*pattern, is_combined);
    }
  }

  void add(const Pattern& pattern, bool is_combined) {
    const Names examples = examples_of(pattern.text);
    for (const std::string& example : examples) {
      const std::string path = (example.starts_with('/') ? "" : "/_") + example;
      whole.insert({path, path + "/_"});
      const bool is_anchored = pattern.text.starts_with('^');
      if (&example != &examples.front() || !pattern.literal.empty()) continue;
      if (is_combined) starts.insert({path, folder_of(path)});
      if (is_combined || !is_anchored) endings.insert(path.substr(path.rfind('/') + 1));
      if (!is_anchored) endings.insert(path.substr(1));
    }
  }
};

/// Adds the paths of `route` that `target` may turn into one of `paths`.
void add_sources(const Route& route, const std::string& target, const Paths& paths, Paths& out) {
  if (!contains(target, '{') || target == "{path}" || target == "{path}/") return;
  const std::string start = target.substr(0, target.find('{'));
  const std::string ending = target.substr(target.rfind('}') + 1);
  for (const std::string& path : paths) {
    if (!path.starts_with(start)) continue;
    std::string middle = path.substr(start.size());
    if (middle.ends_with(ending)) middle.resize(middle.size() - ending.size());
    if (middle.starts_with('/')) middle.erase(0, 1);
    for (const std::string& folder : {std::string("/"), folder_of(route.match.known_prefix())}) {
      if (route.match.takes(folder + middle)) out.insert(folder + middle);
    }
  }
}

}  // namespace

Paths sample_paths(const Routes& routes, Context& context) {
  Parts parts;
  for (const Route& route : routes) {
    parts.add(route.match, route.status == 0);
    for (const UriGuard& guard : route.uri_guards) parts.add(guard.asked, true);
    parts.endings.insert(route.index.begin(), route.index.end());
  }
  Paths paths = parts.whole;
  for (const std::string& start : parts.starts) {
    for (const std::string& ending : parts.endings) {
      context.count_case();
      paths.insert(start + ending);
    }
  }
  for (const std::string& path : Paths(paths)) {
    const std::string folder = folder_of(path);
    paths.insert({folder, folder.substr(0, folder.size() - 1)});
  }
  Paths sources;
  for (const Route& route : routes) {
    for (const Target& target : route.tries) add_sources(route, target.text, paths, sources);
    if (route.next) add_sources(route, route.next->text, paths, sources);
  }
  paths.merge(sources);
  // baton serves no hidden path, and neither server sees a path that is not normalised.
  std::erase_if(paths, [](const std::string& path) {
    return path.empty() || path.find("//") != path.npos || std::ranges::any_of(path, is_control) ||
           (path.find("/.") != path.npos && !path.starts_with("/.well-known"));
  });
  return paths;
}

}  // namespace baton::nginx
