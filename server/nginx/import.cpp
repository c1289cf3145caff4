#include "server/nginx/import.hpp"

#include <fmt/core.h>

#include "config/includes.hpp"
#include "config/load.hpp"
#include "core/escape.hpp"
#include "core/fd.hpp"
#include "core/text.hpp"
#include "server/nginx/globals.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/servers.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {
namespace {

/// Empty if there is no site.
std::string translate(const Directive& top, Context& context) {
  const Directives blocks = children_named(top, "http");
  if (blocks.size() > 1) blocks[1]->fail("there is already such a block");
  const Directive& http = blocks.empty() ? top : *blocks.front();
  if (!blocks.empty()) context.default_type = "text/plain";
  const Scope scope = Scope().enter(http, context.report);
  read_variables(http, context);
  for (const Directive* zone : children_named(http, "limit_req_zone")) {
    for (const std::string& word : zone->args) {
      if (word.starts_with("zone=")) context.rate_zones[word.substr(5, word.find(':') - 5)] = zone;
    }
  }
  for (const Directive* upstream : children_named(http, "upstream")) {
    context.upstreams[lower_case(upstream->arg(0))] = upstream;
  }
  Node document = global_settings(top, http, scope, context);
  put(document, "media_types", read_media_types(http, context));
  return add_sites(document, http, scope, context) ? config::print_document(document) : "";
}

}  // namespace

Import import_config(const std::string& path, std::string_view text, const Files& files) try {
  Report report;
  const Tree tree = read_tree(path, text, files, report);
  Context context{report, tree.folder};
  const std::string settings = translate(tree.top, context);
  if (settings.empty()) {
    throw ImportError(fmt::format("{} has no server block that baton can import\n{}",
                                  printable(path), report.faults("")));
  }
  std::string config =
      fmt::format("# Imported from {} by baton --import-nginx.\n\n{}{}", printable(*tree.top.file),
                  report.faults("# "), settings.substr(settings.starts_with('\n') ? 1 : 0));
  if (config.size() > config::max_config_size) {
    throw ImportError("the result would be too large to load; import one server at a time");
  }
  // Each value has been checked on its own, but the manual promises that the whole loads.
  config::parse({.name = "(the imported config)", .folder = "/", .text = config});
  return {std::move(config), report.text(), report.is_whole()};
} catch (const config::ConfigError& error) {
  throw std::logic_error(
      fmt::format("the import went wrong, which is a fault in baton:\n{}", error.what()));
}

Import import_file(const std::string& name) {
  const bool is_stdin = name == "-";
  const auto read = [](const std::string& path) { return read_file(path, max_input_size); };
  return import_config(config::absolute_path(is_stdin ? "stdin" : name),
                       read(is_stdin ? "/dev/stdin" : name), {config::expand_glob, read});
}

}  // namespace baton::nginx
