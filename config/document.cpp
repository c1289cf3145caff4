#include "config/document.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <tuple>

#include "core/text.hpp"

namespace baton::config {
namespace {

using SourcePointer = std::shared_ptr<const Source>;

// Both are far more than any setting needs. toml++ recurses once for each level of nesting.
constexpr std::size_t max_dots_per_key = 8;
constexpr int max_open_brackets = 64;
// Each key, list item and table takes some 400 bytes once parsed, and as few as two in the file.
// 8 MiB of real settings have fewer than this.
constexpr std::size_t max_items = 1'000'000;
constexpr std::size_t max_inline_table_size = 80;

/// The index just past the string or comment that starts at `start`.
std::size_t skip_literal(std::string_view text, std::size_t start) {
  const char mark = text[start];
  if (mark == '#') return std::min(text.find('\n', start), text.size());
  const std::string triple(3, mark);
  const bool multiline = text.substr(start, 3) == triple;
  for (std::size_t i = start + (multiline ? 3 : 1); i < text.size(); ++i) {
    if (text[i] == '\\' && mark == '"') {
      ++i;
    } else if (!multiline && (text[i] == mark || text[i] == '\n')) {
      return i + 1;
    } else if (text.substr(i, 3) == triple) {
      return std::min(text.find_first_not_of(mark, i), text.size());
    }
  }
  return text.size();
}

/// Refuses, before the parser spends anything on it, what would exhaust its stack or memory.
bool check_size(const SourcePointer& source, std::size_t& item_count, Diagnostics& diagnostics) {
  const std::string_view text = source->text;
  const auto refuse = [&](std::size_t at, std::string message) {
    const auto line = 1 + std::count(text.begin(), text.begin() + at, '\n');
    diagnostics.add({source, static_cast<std::uint32_t>(line), 1}, std::move(message));
    return false;
  };
  std::size_t dots = 0;
  int open_brackets = 0;
  for (std::size_t i = 0; i < text.size();) {
    const char c = text[i];
    if (c == '[' || c == '{') ++open_brackets;
    if (c == ']' || c == '}') --open_brackets;
    if (contains("=,/\n", c)) dots = 0;
    if ((c == '.' && ++dots > max_dots_per_key) || open_brackets > max_open_brackets) {
      return refuse(i, "keys are nested too deeply");
    }
    const bool starts_header = c == '[' && open_brackets == 1 && text.substr(i, 2) == "[[";
    if (contains(".,=[{", c) && !starts_header && ++item_count > max_items) {
      return refuse(i, fmt::format("the config has over {} keys, values and tables", max_items));
    }
    i = contains("\"'#", c) ? skip_literal(text, i) : i + 1;
  }
  return true;
}

Position to_position(const SourcePointer& source, const toml::source_region& region) {
  return {source, region.begin.line, region.begin.column};
}

/// An effective config has paths from the file system and the environment, which need not be UTF-8
/// as TOML must be. So each byte past ASCII goes through the parser as a character of its own.
std::string escape_high_bytes(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (is_ascii(c)) {
      escaped += c;
    } else {
      append_hex_byte(escaped, "\\u00", c);
    }
  }
  return escaped;
}

/// Undoes escape_high_bytes(), whose characters the parser gives as two bytes of UTF-8.
std::string text_of(std::string_view parsed, const Source& source) {
  if (!source.is_effective) return std::string(parsed);
  std::string bytes;
  for (std::size_t i = 0; i < parsed.size(); ++i) {
    const auto lead = static_cast<unsigned char>(parsed[i]);
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (parsed[++i] & 0x3f));
  }
  return bytes;
}

Node convert(const toml::node& from, const SourcePointer& source) {
  Node node{.kind = Node::Kind::other};
  if (const auto* text = from.as_string()) {
    node = string_node(text_of(text->get(), *source));
  } else if (const auto* boolean = from.as_boolean()) {
    node = boolean_node(boolean->get());
  } else if (const auto* integer = from.as_integer()) {
    node = {.kind = Node::Kind::integer, .number = integer->get()};
  } else if (const auto* array = from.as_array()) {
    node.kind = Node::Kind::array;
    for (const toml::node& item : *array) node.children.push_back(convert(item, source));
  } else if (const auto* table = from.as_table()) {
    node.kind = Node::Kind::table;
    for (const auto& [key, value] : *table) {
      Node& child = node.children.emplace_back(convert(value, source));
      child.key = text_of(key.str(), *source);
      child.key_where = to_position(source, key.source());
    }
    node.children.sort([](const Node& a, const Node& b) {
      return std::tie(a.key_where.line, a.key_where.column) <
             std::tie(b.key_where.line, b.key_where.column);
    });
  }
  node.where = to_position(source, from.source());
  return node;
}

std::string explain(std::string_view description, const Source& source) {
  const auto mentions = [&](std::string_view text) {
    return description.find(text) != std::string_view::npos;
  };
  std::string message(description);
  if (mentions("utf-8") && source.name.empty()) return "paths and names must be valid UTF-8";
  if (mentions("utf-8")) message += "; save the file as UTF-8";
  if (mentions("parsing value") || mentions("expected a comment or whitespace")) {
    message += "; text, sizes and durations go in straight double quotes";
  }
  return message;
}

std::string print_key(const std::string& key) {
  const bool bare = !key.empty() && std::all_of(key.begin(), key.end(), [](char c) {
    return is_alphanumeric(c) || c == '_' || c == '-';
  });
  return bare ? key : quote(key);
}

/// Single quotes spare a regular expression its doubled backslashes.
std::string print_string(const std::string& text) {
  const auto is_plain = [](char c) { return is_ascii(c) && !is_control(c) && c != '\''; };
  const bool is_literal = contains(text, '\\') && text.find("${") == text.npos &&
                          std::all_of(text.begin(), text.end(), is_plain);
  return is_literal ? '\'' + text + '\'' : quote(text);
}

std::string print_value(const Node& node) {
  if (node.kind == Node::Kind::string) return print_string(node.text);
  if (node.kind == Node::Kind::integer) return std::to_string(node.number);
  if (node.kind == Node::Kind::boolean) return node.number != 0 ? "true" : "false";
  const bool is_table = node.kind == Node::Kind::table;
  std::string items;
  for (const Node& child : node.children) {
    if (!items.empty()) items += ", ";
    items += (is_table ? print_key(child.key) + " = " : "") + print_value(child);
  }
  if (!is_table) return "[" + items + "]";
  return items.empty() ? "{}" : "{ " + items + " }";
}

bool is_array_of_tables(const Node& node) {
  return node.kind == Node::Kind::array && !node.children.empty() &&
         node.children.front().kind == Node::Kind::table;
}

void print_table(const Node& table, const std::string& prefix, std::string& out) {
  const auto is_section = [&](const Node& child) {
    if (child.kind != Node::Kind::table) return is_array_of_tables(child);
    return prefix.empty() || print_value(child).size() > max_inline_table_size;
  };
  for (const Node& child : table.children) {
    if (is_section(child)) continue;
    out += child.comment + print_key(child.key) + " = " + print_value(child) + "\n";
  }
  for (const Node& child : table.children) {
    if (!is_section(child)) continue;
    const std::string name = prefix + print_key(child.key);
    if (child.kind == Node::Kind::table) {
      out += "\n[" + name + "]\n";
      print_table(child, name + ".", out);
      continue;
    }
    for (const Node& item : child.children) {
      out += "\n" + item.comment + "[[" + name + "]]\n";
      print_table(item, name + ".", out);
    }
  }
}

}  // namespace

Node string_node(std::string text) {
  return {.kind = Node::Kind::string, .text = std::move(text)};
}

Node boolean_node(bool value) {
  return {.kind = Node::Kind::boolean, .number = value ? 1 : 0};
}

Node array_node(std::list<Node> items) {
  return {.kind = Node::Kind::array, .children = std::move(items)};
}

Node parse_document(const SourcePointer& source, std::size_t& item_count,
                    Diagnostics& diagnostics) {
  if (contains(source->text, '\0')) {
    diagnostics.add({source}, "the file is UTF-16 or not text; save it as UTF-8");
  } else if (source->is_effective || check_size(source, item_count, diagnostics)) {
    try {
      const std::string& text = source->text;
      return convert(toml::parse(source->is_effective ? escape_high_bytes(text) : text), source);
    } catch (const toml::parse_error& error) {
      diagnostics.add(to_position(source, error.source()), explain(error.description(), *source));
    }
  }
  return {.kind = Node::Kind::other, .where = {source}};
}

std::string print_document(const Node& root) {
  std::string out;
  print_table(root, "", out);
  return out;
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (c == '{' && quoted.ends_with('$')) quoted += '$';
    if (is_control(c)) {
      append_hex_byte(quoted, "\\u00", c);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

}  // namespace baton::config
