#include "config/schema.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "config/load.hpp"

namespace baton::config {
namespace {

using Json = nlohmann::json;

// Reading this asks for every key, since it has each table that may be left out.
constexpr const char* every_table = "acme = {}\n[[site]]\nauth = {}\nroute = [{ auth = {} }]";

class SchemaWriter {
 public:
  void note(std::string_view section, std::string_view key, const KeyUse& use) {
    if (!use.inner_section.empty()) names_.emplace(use.inner_section, key);
    Json& choices = keys_[std::string(section)][std::string(key)]["anyOf"];
    for (const Json& choice : choices_for(key, use)) {
      if (std::ranges::count(choices, choice) == 0) choices.push_back(choice);
    }
  }

  Json finish() const {
    Json schema = table_of("");
    schema["$schema"] = "http://json-schema.org/draft-07/schema#";
    schema["title"] = "baton's config";
    for (const auto& [section, name] : names_) schema["definitions"][name] = table_of(section);
    return schema;
  }

 private:
  Json table_of(const std::string& section) const {
    return {{"type", "object"}, {"properties", keys_.at(section)}, {"additionalProperties", false}};
  }

  /// A parser is the only one to know what it takes besides text, so this asks it.
  bool accepts(const KeyUse& use, Node::Kind kind, std::int64_t number) const try {
    Node node{.kind = kind, .number = number, .where = {source_}};
    use.parse(node);
    return true;
  } catch (const std::invalid_argument&) {
    return false;
  }

  std::vector<Json> values_for(const KeyUse& use) const {
    std::vector<Json> values;
    for (const bool truth : {false, true}) {
      if (accepts(use, Node::Kind::boolean, truth ? 1 : 0)) values.push_back({{"const", truth}});
    }
    for (const std::string_view word : use.words) values.push_back({{"const", word}});
    // This number is a count and a status alike.
    if (accepts(use, Node::Kind::integer, 200)) values.push_back({{"type", "integer"}});
    if (accepts(use, Node::Kind::table, 0)) values.push_back({{"type", "object"}});
    values.push_back({{"type", "string"}});
    // A variable of the environment may stand for any value.
    if (!use.takes_text) values.back()["pattern"] = R"(\$\{)";
    return values;
  }

  std::vector<Json> choices_for(std::string_view key, const KeyUse& use) const {
    using Shape = KeyUse::Shape;
    const Json table = {{"$ref", "#/definitions/" + std::string(key)}};
    if (use.shape == Shape::table) return std::vector(1, table);
    if (use.shape == Shape::tables)
      return std::vector(1, Json{{"type", "array"}, {"items", table}});
    std::vector<Json> values = values_for(use);
    const Json any = {{"anyOf", values}};
    if (use.shape == Shape::entries) {
      return std::vector(1, Json{{"type", "object"}, {"additionalProperties", any}});
    }
    if (use.shape == Shape::list) values.push_back({{"type", "array"}, {"items", any}});
    return values;
  }

  std::shared_ptr<const Source> source_ = std::make_shared<Source>(Source{.folder = "/"});
  std::map<std::string, Json> keys_;          // By section.
  std::map<std::string, std::string> names_;  // Of each section's definition.
};

}  // namespace

std::string json_schema() {
  SchemaWriter writer;
  Diagnostics ignored;
  parse({.folder = "/", .text = every_table}, {}, ignored,
        std::bind_front(&SchemaWriter::note, &writer));
  return writer.finish().dump(1) + '\n';
}

}  // namespace baton::config
