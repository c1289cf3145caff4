#include "server/nginx/report.hpp"

#include <fmt/core.h>

#include "core/escape.hpp"

namespace baton::nginx {

void Report::add(Part part, const Directive& directive, std::string_view why) {
  parts_[part].try_emplace({printable(*directive.file), directive.line, directive.text()},
                           printable(why));
}

std::string Report::text_of(Part part, std::string_view title, std::string_view margin) const {
  if (parts_[part].empty()) return "";
  std::string text = fmt::format("{}{} ({}):\n", margin, title, parts_[part].size());
  for (const auto& [place, why] : parts_[part]) {
    const auto& [file, line, directive] = place;
    text += fmt::format("{}  {}:{}: {}: {}\n", margin, file, line, directive, why);
  }
  return text + '\n';
}

std::string Report::faults(std::string_view margin) const {
  return text_of(weaker, "Guards that baton cannot keep as strong", margin) +
         text_of(stopped, "Not translated", margin);
}

std::string Report::text() const {
  return faults("") + text_of(different, "Translated with a difference", "") +
         (is_whole() ? "The whole config was imported. Check it with `baton -t`.\n"
                     : "The config was imported in part. Search it for NOT TRANSLATED.\n");
}

}  // namespace baton::nginx
