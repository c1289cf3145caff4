#include "config/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (to_lower(c) == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string suggest(std::string_view key, const std::vector<std::string>& known) {
  key = key.substr(0, 64);
  const auto nearest = std::min_element(known.begin(), known.end(), [&](auto& a, auto& b) {
    return edit_distance(key, a) < edit_distance(key, b);
  });
  if (edit_distance(key, *nearest) <= std::max<std::size_t>(2, key.size() / 2)) {
    return fmt::format("did you mean \"{}\"?", *nearest);
  }
  std::string all;
  for (const std::string& name : known) all += (all.empty() ? "" : ", ") + name;
  return "the keys here are " + all;
}

/// What to write for a directive of nginx, or empty.
std::string_view own_spelling(std::string_view key) {
  constexpr auto spellings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"add_header", "headers"},
      {"alias", "root, in a [[site.route]]"},
      {"auth_basic", "auth"},
      {"auth_basic_user_file", "auth"},
      {"autoindex", "listing"},
      {"error_page", "error_pages"},
      {"expires", "headers, with Cache-Control"},
      {"gzip", "compress"},
      {"keepalive_timeout", "idle_timeout, under [limits]"},
      {"limit_rate", "bandwidth"},
      {"limit_req", "rate"},
      {"location", "path or regex, in a [[site.route]]"},
      {"return", "redirect or status"},
      {"rewrite", "rewrite or redirect, in a [[site.route]]"},
      {"server", "[[site]]"},
      {"server_name", "hosts"},
      {"ssl_certificate", "certificate"},
      {"ssl_certificate_key", "key"},
      {"try_files", "try, spa or clean_urls"},
      {"worker_processes", "workers"},
  });
  for (const auto& [foreign, own] : spellings) {
    if (key == foreign) return own;
  }
  return {};
}

std::string advise(const Reading& reading, const Reading::UnknownKey& unknown) {
  const std::string& key = unknown.node->key;
  for (const auto& [section, keys] : reading.keys_by_section) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) continue;
    if (section.empty()) return "it belongs at the top of the main file, before any [table]";
    return "it belongs under " + section;
  }
  if (const std::string_view own = own_spelling(key); !own.empty()) {
    return fmt::format("baton calls it {}", own);
  }
  return suggest(key, reading.keys_by_section.at(unknown.section));
}

}  // namespace

void Reading::finish() {
  // Advice is slow to work out, and nobody reads on past this many errors.
  constexpr std::size_t max_unknown_keys = 1000;
  unknown_keys.resize(std::min(unknown_keys.size(), max_unknown_keys));
  for (const UnknownKey& unknown : unknown_keys) {
    diagnostics.add(unknown.node->key_where,
                    fmt::format("unknown key {}{}; {}", quote(unknown.node->key),
                                unknown.section.empty() ? "" : " in " + unknown.section,
                                advise(*this, unknown)));
  }
}

Table::Table(Node& node, std::string section, Reading& reading)
    : node_(node), section_(std::move(section)), reading_(reading) {}

Table::~Table() {
  for (const Node& unknown : node_.children) reading_.unknown_keys.push_back({&unknown, section_});
  node_.children.splice(node_.children.begin(), taken_);
}

Table& Table::fill(std::string_view key, Node value) {
  if (has(key)) return *this;
  value.key = key;
  value.where = node_.where;
  for (Node& item : value.children) item.where = node_.where;
  node_.children.push_back(std::move(value));
  return *this;
}

bool Table::is_off(std::string_view key) {
  note(key, KeyUse::Shape::value, [](const Node& node) {
    return is_false(node) ? true : throw std::invalid_argument("expected false");
  });
  const Node* node = take(key);
  return node != nullptr && is_false(*node);
}

void Table::note_table(std::string_view key, KeyUse::Shape shape, std::string_view section) {
  if (reading_.on_key_use)
    reading_.on_key_use(section_, key, {.shape = shape, .inner_section = section});
}

void Table::table(std::string_view key, const std::string& section,
                  const std::function<void(Table&)>& read) {
  note_table(key, KeyUse::Shape::table, section);
  Node* node = fill(key, Node{}).take(key);
  if (node->kind != Node::Kind::table) {
    error(key, fmt::format("{} must be a table, written {}", key, section));
    return;
  }
  Table inner(*node, section, reading_);
  read(inner);
}

void Table::tables(std::string_view key, const std::string& section,
                   const std::function<void(Table&)>& read) {
  note_table(key, KeyUse::Shape::tables, section);
  Node* node = take(key);
  if (node == nullptr) return;
  for (Node* item : items_of(*node)) {
    if (item == node || item->kind != Node::Kind::table) {
      reading_.diagnostics.add(item->where,
                               fmt::format("each {} is a table that starts with {}", key, section));
      continue;
    }
    Table inner(*item, section, reading_);
    read(inner);
  }
}

bool Table::is_empty_list(std::string_view key) const {
  const Node* node = child(key);
  return node != nullptr && node->kind == Node::Kind::array && node->children.empty();
}

Position Table::where(std::string_view key) const {
  const Node* node = key.empty() ? nullptr : child(key);
  return node != nullptr ? node->where : node_.where;
}

void Table::error(std::string_view key, std::string message) {
  reading_.diagnostics.add(where(key), std::move(message));
}

Node* Table::child(std::string_view key) const {
  for (const std::list<Node>* nodes : {&taken_, &std::as_const(node_.children)}) {
    for (const Node& node : *nodes) {
      if (node.key == key) return const_cast<Node*>(&node);
    }
  }
  return nullptr;
}

Node* Table::take(std::string_view key) {
  std::vector<std::string>& known = reading_.keys_by_section[section_];
  if (std::find(known.begin(), known.end(), key) == known.end()) known.emplace_back(key);
  const auto found = std::find_if(node_.children.begin(), node_.children.end(),
                                  [&](const Node& node) { return node.key == key; });
  if (found != node_.children.end()) taken_.splice(taken_.end(), node_.children, found);
  return child(key);
}

std::vector<std::string> Table::keys_taken() const {
  std::vector<std::string> keys;
  for (const Node& node : taken_) keys.push_back(node.key);
  return keys;
}

std::vector<Node*> Table::entries_of(std::string_view key) {
  std::vector<Node*> entries;
  Node* node = take(key);
  if (node != nullptr && node->kind != Node::Kind::table) {
    error(key, fmt::format(R"({0}: expected a table, as in {0} = {{ KEY = "value" }})", key));
  } else if (node != nullptr) {
    for (Node& entry : node->children) entries.push_back(&entry);
  }
  return entries;
}

std::vector<Node*> Table::items_of(Node& node) {
  if (node.kind != Node::Kind::array) return {&node};
  std::vector<Node*> items;
  for (Node& item : node.children) items.push_back(&item);
  return items;
}

void Table::attempt(std::string_view key, const Node& node, const std::function<void()>& parse) {
  if (node.origin == Node::Origin::failed_expansion) return;  // That has been reported.
  try {
    parse();
  } catch (const std::invalid_argument& error) {
    reading_.diagnostics.add(node.where, fmt::format("{}: {}", key, error.what()));
  }
}

}  // namespace baton::config
