#include "server/nginx/samples.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

using Paths = std::set<std::string>;

std::string example_of(std::string_view regex);

std::string example_of_atom(std::string_view atom) try {
  if (atom.starts_with('(')) {
    const std::size_t start = atom.starts_with("(?") ? atom.find_first_of(":>)") + 1 : 1;
    return example_of(atom.substr(start, atom.size() - start - 1));
  }
  const config::Regex regex('^' + std::string(atom) + '$');
  for (const char c : "_z1" + std::string(atom) + "/-") {
    if (regex.matches({&c, 1})) return {c};
  }
  return "";
} catch (const std::invalid_argument&) {
  return "";  // It is a part of a longer escape, such as \x41.
}

/// A text that the regex is likely to match, from its first alternatives.
std::string example_of(std::string_view regex) {
  std::string text;
  while (!regex.empty() && regex.front() != '|') {
    const std::string_view atom = first_atom(regex);
    regex.remove_prefix(atom.size());
    std::string_view bounds = regex.starts_with('{') ? take_until(regex, '}').substr(1) : "1";
    const std::string example = example_of_atom(atom);
    for (auto count = parse_number(take_until(bounds, ',')).value_or(1); count > 0; --count) {
      text += example;
    }
    regex.remove_prefix(std::min(regex.find_first_not_of("*+?"), regex.size()));
  }
  return text;
}

std::string folder_above(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

}  // namespace

Paths sample_paths(const Routes& routes, Context& context) {
  // Each start is tried with each ending. "_" stands for any name, since few locations start so.
  Paths paths;
  Paths starts{"/", "/_/"};
  Paths endings{"", "_"};
  for (const Route& route : routes) {
    if (route.status != 0) continue;
    (route.match.is_exact ? paths : starts).insert(route.match.prefix);
    if (!route.match.prefix.ends_with('/') && !route.match.is_exact)
      starts.insert(route.match.prefix + '/');
    for (const PatternPointer& pattern : route.match.regexes) {
      const std::string example = example_of(pattern->text);
      const std::string path = (example.starts_with('/') ? "" : "/_") + example;
      starts.insert({path, folder_above(path)});
      endings.insert(path.substr(path.rfind('/') + 1));
    }
  }
  for (const std::string& start : starts) {
    for (const std::string& ending : endings) {
      context.count_case();
      paths.insert(start + ending);
    }
  }
  for (const std::string& path : Paths(paths)) {
    const std::string folder = folder_above(path);
    paths.insert({folder, folder.substr(0, folder.size() - 1)});
  }
  // baton serves no hidden path, and neither server sees a path that is not normalised.
  std::erase_if(paths, [](const std::string& path) {
    return path.empty() || path.find("//") != path.npos || std::ranges::any_of(path, is_control) ||
           (path.find("/.") != path.npos && !path.starts_with("/.well-known"));
  });
  return paths;
}

}  // namespace baton::nginx
