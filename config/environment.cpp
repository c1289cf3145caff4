#include "config/environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "core/text.hpp"

namespace baton::config {
namespace {

/// `reference` is what stands between the braces.
std::string look_up(std::string_view reference) {
  const std::size_t mark = reference.find(":-");
  const std::string name(reference.substr(0, mark));
  const auto is_name_character = [](char c) { return is_alphanumeric(c) || c == '_'; };
  if (name.empty() || !std::all_of(name.begin(), name.end(), is_name_character) ||
      reference.find("${") != reference.npos) {
    throw std::invalid_argument("expected ${NAME} or ${NAME:-default}; write $${ for a literal ${");
  }
  const char* value = std::getenv(name.c_str());
  if (value != nullptr && *value != '\0') return value;
  if (mark != reference.npos) return std::string(reference.substr(mark + 2));
  // An empty value could turn "${SITE}/" into the file system's root.
  throw std::invalid_argument(
      fmt::format("the environment variable {0} is {1}; set it, or write ${{{0}:-default}}", name,
                  value == nullptr ? "not set" : "empty"));
}

std::string with_variables(std::string_view text) {
  std::string out;
  for (std::size_t mark = text.find("${"); mark != text.npos; mark = text.find("${")) {
    out += text.substr(0, mark);
    const bool is_escaped = mark > 0 && text[mark - 1] == '$';
    text.remove_prefix(mark + 2);
    if (is_escaped) {
      out += '{';
    } else if (contains(text, '}')) {
      out += look_up(take_until(text, '}'));
    } else {
      throw std::invalid_argument("this ${ has no closing }; write $${ for a literal ${");
    }
  }
  return out.append(text);
}

}  // namespace

void expand_environment(Node& node, Diagnostics& diagnostics) {
  for (Node& child : node.children) expand_environment(child, diagnostics);
  if (node.text.find("${") == std::string::npos) return;
  try {
    node.text = with_variables(node.text);
    node.origin = Node::Origin::environment;
  } catch (const std::invalid_argument& error) {
    diagnostics.add(node.where, error.what());
    node.origin = Node::Origin::failed_expansion;
  }
}

}  // namespace baton::config
