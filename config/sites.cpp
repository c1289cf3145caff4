#include "config/sites.hpp"

#include <map>

#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

Listen as_listen(Node& node) {
  if (node.kind != Node::Kind::string) {
    throw std::invalid_argument(R"(expected an address in quotes, such as "127.0.0.1:8080")");
  }
  std::string text(trim(as_text(node)));
  constexpr std::string_view unix_prefix = "unix:";
  if (text.starts_with(unix_prefix) && text != unix_prefix) {
    text = "unix:" + absolute_path(node.where.source->folder, text.substr(unix_prefix.size()));
  }
  node.text = text;
  return {resolve_address(text), node.where};
}

std::string as_file_name(Node& node) {
  std::string name = as_text(node);
  if (name.empty() || name == "." || name == ".." || contains(name, '/')) {
    throw std::invalid_argument(R"(expected a file name without a folder, such as "index.html")");
  }
  return name;
}

std::vector<Listen> read_listen(Table& table, const std::vector<std::string>& default_listen) {
  std::list<Node> fallback;
  for (const std::string& address : default_listen) fallback.push_back(string_node(address));
  if (fallback.empty()) fallback.push_back(string_node("127.0.0.1:8080"));
  table.fill("listen", array_node(std::move(fallback)));
  if (table.is_empty_list("listen")) table.error("listen", "listen: a site needs an address");
  return *table.list("listen", as_listen);
}

}  // namespace

Site read_site(Table& table, const std::vector<std::string>& default_listen) {
  Site site;
  site.listen = read_listen(table, default_listen);
  if (!table.has("root")) {
    table.error("root", R"(a [[site]] with a root is needed, such as: root = "public")");
  }
  site.root.path = table.find("root", as_path).value_or("");
  site.root_where = table.where("root");
  table.fill("index", array_node({string_node("index.html")}));
  site.index = *table.list("index", as_file_name);
  site.root.symlinks = table.get("symlinks", "inside", one_of<Symlinks>({"inside", "any"}));
  site.hidden = table.fill("hidden", boolean_node(false)).find("hidden", as_boolean) == true;
  return site;
}

void check_sites(const std::vector<Site>& sites, Diagnostics& diagnostics) {
  std::map<std::string, const Site*> owners;
  for (const Site& site : sites) {
    for (const Listen& listen : site.listen) {
      for (const SocketAddress& address : listen.addresses) {
        const Site* owner = owners.try_emplace(address.text(), &site).first->second;
        if (owner == &site) continue;
        diagnostics.add(listen.where, fmt::format("the site at {} already listens on {}",
                                                  owner->root_where.text(), address.text()));
        break;
      }
    }
  }
}

}  // namespace baton::config
