#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "config/config.hpp"
#include "config/key_use.hpp"

namespace baton::config {

/// What is gathered while one config is read.
struct Reading {
  struct UnknownKey {
    const Node* node;
    std::string section;
  };

  Diagnostics& diagnostics;
  std::map<std::string, std::vector<std::string>> keys_by_section;
  std::vector<UnknownKey> unknown_keys;
  Resolved resolved;
  OnKeyUse on_key_use;

  /// Reports the unknown keys, now that all right ones are known.
  void finish();
};

/// Reads typed values from one table, and reports the keys that nobody asked for.
///
/// A parser is a function of a Node that returns the value or throws std::invalid_argument saying
/// what would be right. Defaults are written into the document and parsers may normalise their
/// node, so printing the document afterwards gives the effective config.
class Table {
 public:
  template <class Parser>
  using Value = std::invoke_result_t<Parser, Node&>;

  /// `section` names the table in errors, such as "[limits]".
  Table(Node& node, std::string section, Reading& reading);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  /// Gives `key` this value unless it has one.
  Table& fill(std::string_view key, Node value);
  Table& fill(std::string_view key, std::string text) {
    return fill(key, string_node(std::move(text)));
  }

  /// Nothing if the key is missing or its value is wrong.
  template <class Parser>
  std::optional<Value<Parser>> find(std::string_view key, Parser parser) {
    note(key, KeyUse::Shape::value, parser);
    std::optional<Value<Parser>> value;
    if (Node* node = take(key)) attempt(key, *node, [&] { value = parser(*node); });
    return value;
  }

  template <class Parser>
  Value<Parser> get(std::string_view key, std::string fallback, Parser parser) {
    return fill(key, std::move(fallback)).find(key, parser).value_or(Value<Parser>{});
  }

  /// The items of a list that parse. One value counts as a list.
  template <class Parser>
  std::optional<std::vector<Value<Parser>>> list(std::string_view key, Parser parser) {
    note(key, KeyUse::Shape::list, parser);
    Node* node = take(key);
    if (node == nullptr) return std::nullopt;
    std::vector<Value<Parser>> values;
    for (Node* item : items_of(*node))
      attempt(key, *item, [&] { values.push_back(parser(*item)); });
    return values;
  }

  /// The entries that parse, of a table whose keys are the user's own.
  template <class Parser>
  std::vector<Value<Parser>> entries(std::string_view key, Parser parser) {
    note(key, KeyUse::Shape::entries, parser);
    std::vector<Value<Parser>> values;
    for (Node* entry : entries_of(key))
      attempt(key, *entry, [&] { values.push_back(parser(*entry)); });
    return values;
  }

  /// For a table that `false` turns off.
  bool is_off(std::string_view key);
  /// Calls `read` for the table `key`, which is made if it is missing.
  void table(std::string_view key, const std::string& section,
             const std::function<void(Table&)>& read);
  /// Calls `read` for each table of the array `key`.
  void tables(std::string_view key, const std::string& section,
              const std::function<void(Table&)>& read);

  /// Marks the key as known, and returns its value or null.
  Node* take(std::string_view key);
  std::vector<std::string> keys_taken() const;
  Reading& reading() { return reading_; }

  bool has(std::string_view key) const { return child(key) != nullptr; }
  bool is_empty_list(std::string_view key) const;
  /// Of the key's value, or of the table if the key is missing.
  Position where(std::string_view key = {}) const;
  void error(std::string_view key, std::string message);

 private:
  template <class Parser>
  void note(std::string_view key, KeyUse::Shape shape, const Parser& parser) {
    if (!reading_.on_key_use) return;
    KeyUse use{shape, parser,
               shape != KeyUse::Shape::value || !std::is_same_v<Value<Parser>, bool>};
    if constexpr (requires { parser.names; }) {
      use.takes_text = false;
      use.words = parser.names;
    }
    reading_.on_key_use(section_, key, use);
  }

  void note_table(std::string_view key, KeyUse::Shape shape, std::string_view section);
  Node* child(std::string_view key) const;
  std::vector<Node*> entries_of(std::string_view key);
  static std::vector<Node*> items_of(Node& node);
  void attempt(std::string_view key, const Node& node, const std::function<void()>& parse);

  Node& node_;
  std::string section_;
  Reading& reading_;
  std::list<Node> taken_;  // Out of node_ until the end, and in the order of asking.
};

}  // namespace baton::config
