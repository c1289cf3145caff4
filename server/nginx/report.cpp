#include "server/nginx/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr std::string_view defaults =
    R"(  - Paths with a segment that starts with a dot get 404, except /.well-known/ (see `hidden`).
  - Links that lead out of a root get 404 (see `symlinks`).
  - A folder with no index gets 404, not 403. Listings and built-in error pages look different.
  - An index file gets the headers and guards both for its folder and for its own name.
  - Files without a lifetime get Cache-Control: no-cache, and every reply gets nosniff.
  - An error that is not a refusal gets the headers of its path, `always` or not, except for caching.
  - Redirects within a site are relative. A path in them is normalised, and captures are encoded.
  - A request's host is used in lower case, and a header that a map lists as the map spells it.
  - The redirect from a folder to its name with a slash has no caching headers.
  - Text is compressed, ETags come from the content, and no Server header is sent.
  - baton knows more media types, and text in UTF-8 gets charset=utf-8.
  - A guard also covers a file that is reached as an index, through `try` or through a link.
  - A redirect that depends on a header is such a guard, and so is a rate.
  - A guard on a folder's name, with or without the slash, also covers the folder and its index.
  - ACME challenges skip passwords, address lists, rewrites and `redirect_to_https`.
  - %2F does not separate segments (see `encoded_slashes`), and OPTIONS gets 204.
  - TLS has baton's own versions and ciphers, and always offers HTTP/2.
)";

/// Breaks `text` at spaces, and indents each line.
std::string wrapped(std::string_view text) {
  constexpr std::size_t width = 100;
  std::string lines;
  std::string line = "   ";
  while (!text.empty()) {
    const std::string_view word = take_until(text, ' ');
    if (line.size() + word.size() >= width) lines += std::exchange(line, "   ") + '\n';
    line.append(" ").append(word);
  }
  return lines + line + '\n';
}

std::string section(std::string_view title, const std::vector<std::string>& lines) {
  if (lines.empty()) return "";
  std::string text = fmt::format("{} ({}):\n", title, lines.size());
  for (const std::string& line : lines) text += "  " + line + '\n';
  return text + '\n';
}

}  // namespace

void Report::stop(const Directive& directive, std::string_view why) {
  stops_.try_emplace(place_of(directive), printable(why));
}

void Report::weakens(const Directive& directive, std::string_view why) {
  weaker_guards_.try_emplace(place_of(directive), printable(why));
}

void Report::differs(const Directive& directive, std::string_view how) {
  differences_[printable(how, 2000)].insert(place_of(directive));
}

void Report::drop(const Directive& directive) {
  dropped_[printable(directive.name)].insert(place_of(directive));
}

Report::Place Report::place_of(const Directive& directive) {
  return {printable(*directive.file), directive.line, directive.text()};
}

std::string Report::line_for(const Place& place) {
  const auto& [file, line, directive] = place;
  return fmt::format("{}:{}: {}", file, line, directive);
}

std::vector<std::string> Report::lines_for(const std::map<Place, std::string>& findings) {
  std::vector<std::string> lines;
  lines.reserve(findings.size());
  for (const auto& [place, why] : findings) lines.push_back(line_for(place) + ": " + why);
  return lines;
}

std::vector<std::string> Report::stops() const {
  return lines_for(stops_);
}

std::vector<std::string> Report::weaker_guards() const {
  return lines_for(weaker_guards_);
}

std::string Report::text() const {
  std::string text = section("Guards that baton cannot keep as strong", weaker_guards());
  text += fmt::format("Defaults of baton's that stay:\n{}\n", defaults);
  std::size_t count = 0;
  std::string names;
  for (const auto& [name, places] : dropped_) {
    count += places.size();
    names += (names.empty() ? "" : ", ") + name;
  }
  if (count > 0) text += fmt::format("Tuning that was dropped ({}):\n{}\n", count, wrapped(names));

  std::map<Place, std::string> in_order;
  for (const auto& [how, places] : differences_) {
    std::string& entry = in_order[*places.begin()];
    for (const Place& place : places) entry += "  " + line_for(place) + '\n';
    entry += wrapped(how);
  }
  if (!in_order.empty()) text += "Translated with a difference:\n";
  for (const auto& [place, entry] : in_order) text += entry;
  if (!in_order.empty()) text += '\n';

  if (is_whole()) return text + "The whole config was imported. Check it with `baton -t`.\n";
  text += section("Not translated", stops()) + "The config was imported in part.";
  if (!stops_.empty()) text += " Where files could have been exposed, a route refuses.";
  if (!weaker_guards_.empty()) text += "\nSee the guards at the top of this report.";
  return text + '\n';
}

}  // namespace baton::nginx
