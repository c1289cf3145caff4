#include "server/nginx/import.hpp"

#include <fmt/core.h>

#include "config/load.hpp"
#include "core/fd.hpp"
#include "core/text.hpp"
#include "server/nginx/globals.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/servers.hpp"
#include "server/nginx/values.hpp"
#include "server/nginx/variables.hpp"
#include "server/nginx/writer.hpp"

namespace baton::nginx {
namespace {

const Directive& http_block(const Directive& top) {
  const Directives blocks = children_named(top, "http");
  if (blocks.size() > 1) blocks[1]->fail("there is already such a block");
  return blocks.empty() ? top : *blocks.front();
}

void read_definitions(const Directive& http, Context& context) {
  for (const Directive* map : children_named(http, "map")) {
    const std::string& variable = map->arg(1);
    context.maps[lower_case(variable.substr(variable.empty() ? 0 : 1))] = read_map(*map);
  }
  for (const Directive* zone : children_named(http, "limit_req_zone")) {
    for (const std::string& word : zone->args) {
      if (word.starts_with("zone=")) context.rate_zones[word.substr(5, word.find(':') - 5)] = zone;
    }
  }
}

std::string translate(const Directive& top, Context& context) {
  const Directive& http = http_block(top);
  const Scope scope = Scope().enter(http, context.report);
  read_definitions(http, context);
  const Headers media_types = read_media_types(http, context);
  const std::string tables =
      log_table(top, http, context) + limits_table(top, scope, context.report);
  const Sites sites = translate_servers(http, scope, context);

  std::string text = process_lines(top, http, context.report);
  if (!context.trusted_proxies.empty())
    text += "trusted_proxies = " + toml_list(context.trusted_proxies) + '\n';
  if (!sites.proxy_protocol.empty())
    text += "proxy_protocol = " + toml_list(sites.proxy_protocol) + '\n';
  if (!text.empty()) text.insert(0, "\n");
  if (!media_types.empty()) text += "\n[media_types]\n";
  for (const auto& [extension, type] : media_types)
    text += toml_key(extension) + " = " + toml_string(type) + '\n';
  return sites.text.empty() ? "" : text + tables + sites.text;
}

/// Each value has been checked on its own. This is what lets the manual promise that the whole
/// loads.
void check_that_it_loads(const std::string& text) try {
  config::parse({.name = "(the imported config)", .folder = "/", .text = text});
} catch (const config::ConfigError& error) {
  throw std::logic_error(
      fmt::format("the import went wrong, which is a fault in baton:\n{}", error.what()));
}

std::string as_comments(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += "\n#   " + line;
  return text;
}

}  // namespace

Import import_config(const std::string& path, std::string_view text, const Files& files) {
  Report report;
  const Tree tree = read_tree(path, text, files, report);
  Context context{report, tree.folder};
  const std::string settings = translate(tree.top, context);

  std::string list = as_comments(report.stops());
  if (settings.empty()) {
    std::erase(list, '#');
    throw ImportError(
        fmt::format("{} has no server block that baton can import{}", printable(path), list));
  }
  std::string config =
      fmt::format("# Imported from {} by baton --import-nginx.\n", printable(*tree.top.file));
  if (const std::string weaker = as_comments(report.weaker_guards()); !weaker.empty())
    config += "#\n# GUARDS THAT BATON CANNOT KEEP AS STRONG:" + weaker + '\n';
  if (!list.empty()) config += "#\n# NOT TRANSLATED:" + list + '\n';
  config += settings;
  if (config.size() > max_output_size) {
    throw ImportError("the result would be too large to load; import one server at a time");
  }
  check_that_it_loads(config);
  return {std::move(config), report.text(), report.is_whole()};
}

Import import_file(const std::string& name) {
  const bool is_stdin = name == "-";
  return import_config(config::absolute_path(is_stdin ? "stdin" : name),
                       read_file(is_stdin ? "/dev/stdin" : name, max_input_size), files_on_disk());
}

}  // namespace baton::nginx
