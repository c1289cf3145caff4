#include "config/load.hpp"

#include <filesystem>

#include "config/acme.hpp"
#include "config/environment.hpp"
#include "config/http_values.hpp"
#include "config/includes.hpp"
#include "config/sites.hpp"
#include "config/table.hpp"
#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

LogFormat as_log_format(Node& node, LogTemplate& line_template) {
  const std::string name = lower_case(trim(node.text));
  if (name == "combined" || name == "json") return one_of<LogFormat>({"combined", "json"})(node);
  line_template = LogTemplate::parse(as_text(node));
  return LogFormat::custom;
}

Log read_log(Table& table) {
  Log log;
  log.access = table.get("access", "stdout", as_log_target);
  log.error = table.get("error", "stderr", as_log_target);
  log.format = table.get("format", "combined",
                         [&](Node& node) { return as_log_format(node, log.line_template); });
  log.level = table.get("level", "info", one_of<log::Level>({"debug", "info", "warn", "error"}));
  return log;
}

Limits read_limits(Table& table) {
  return {
      .connections = table.get("connections", "auto", count_or_auto(100'000'000)),
      .header_size = table.get("header_size", "32KiB", size_between("1KiB", "1MiB")),
      .header_timeout = table.get("header_timeout", "10s", duration_from("1ms")),
      .idle_timeout = table.get("idle_timeout", "75s", duration_from("1ms")),
      .send_timeout = table.get("send_timeout", "60s", duration_from("1ms")),
      .drain_timeout = table.get("drain_timeout", "1h", duration_from("0s")),
      .shutdown_delay = table.get("shutdown_delay", "0s", duration_from("0s")),
      .cache_size = table.get("cache_size", "auto", size_or_auto("0B", "1024GiB")),
      .buffer_memory = table.get("buffer_memory", "auto", size_or_auto("1MiB", "1024GiB")),
  };
}

Config read_config(Node& document, Reading& reading,
                   const std::function<std::vector<Site>(Table& top)>& read_sites) {
  Table top(document, "", reading);
  Config config;
  config.workers = top.get("workers", "auto", count_or_auto(max_workers));
  config.user = trim(top.get("user", "nobody", as_text));
  config.user_where = top.where("user");
  config.pid_file = top.find("pid_file", as_file_path).value_or("");
  top.fill("trusted_proxies", array_node({}));
  config.trusted_proxies = *top.list("trusted_proxies", as_cidr);
  config.media_types = top.entries("media_types", as_media_type);
  top.table("log", "[log]", [&](Table& table) { config.log = read_log(table); });
  top.table("limits", "[limits]", [&](Table& table) { config.limits = read_limits(table); });
  top.table("status", "[status]", [&](Table& table) {
    table.fill("listen", array_node({}));
    config.status_listen = read_listen(table, "listen", Purpose::status);
  });
  config.sites = read_sites(top);
  config.proxy_protocol = read_proxy_protocol(top, config);
  read_acme(top, config);
  check_claims(config, reading.diagnostics);
  return config;
}

/// Moves the text of each site out of an effective config, where an empty line precedes each table.
std::vector<std::string> take_sites(std::string& text) {
  std::vector<std::string> sites;
  std::string others;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t end = rest.find("\n\n[");
    const std::string_view table = end == rest.npos ? rest : rest.substr(0, end + 2);
    rest.remove_prefix(table.size());
    if (table.starts_with("[[site]]")) sites.emplace_back();
    const bool is_of_site = table.starts_with("[[site") || table.starts_with("[site.");
    (is_of_site ? sites.back() : others) += table;
  }
  text = std::move(others);
  return sites;
}

}  // namespace

Config parse(Source source, const std::vector<std::string>& default_listen,
             Diagnostics& diagnostics, OnKeyUse on_key_use) {
  Reading reading{.diagnostics = diagnostics, .on_key_use = std::move(on_key_use)};
  Node document = parse_with_includes(std::move(source), reading);
  if (document.kind != Node::Kind::table) diagnostics.throw_if_any();
  Config config = read_config(document, reading, [&](Table& top) {
    // An empty site gives "root" a home to be pointed to, and the one error that matters.
    if (diagnostics.empty()) top.fill("site", array_node({Node{}}));
    std::vector<Site> sites;
    top.tables("site", "[[site]]",
               [&](Table& table) { sites.push_back(read_site(table, default_listen)); });
    return sites;
  });
  reading.finish();
  if (diagnostics.empty()) config.effective = print_document(document);
  config.resolved = std::move(reading.resolved);
  return config;
}

Config parse(Source source) {
  Diagnostics diagnostics;
  Config config = parse(std::move(source), {}, diagnostics);
  diagnostics.throw_if_any();
  return config;
}

/// The tree of a document is many times the size of its settings, and would leave the heap full of
/// holes. So the sites are parsed one at a time, and no text is kept.
Config parse_effective(std::string text, Resolved resolved) {
  Diagnostics diagnostics;
  Reading reading{.diagnostics = diagnostics, .resolved = std::move(resolved)};
  const auto source =
      std::make_shared<Source>(Source{.name = "(the running config)", .is_effective = true});
  const auto parse_part = [&](std::string& part) {
    std::size_t item_count = 0;
    source->text.swap(part);
    Node document = parse_document(source, item_count, diagnostics);
    source->text.swap(part);
    expand_environment(document, diagnostics);
    return document;
  };
  std::vector<std::string> site_texts = take_sites(text);
  Node document = parse_part(text);
  Config config = read_config(document, reading, [&](Table&) {
    std::vector<Site> sites;
    sites.reserve(site_texts.size());
    for (std::string& site_text : site_texts) {
      Node part = parse_part(site_text);
      Table(part, "", reading).tables("site", "[[site]]", [&](Table& table) {
        sites.push_back(read_site(table, {}));
      });
      reading.finish();
      diagnostics.throw_if_any();
    }
    return sites;
  });
  reading.finish();
  diagnostics.throw_if_any();
  config.resolved = std::move(reading.resolved);
  return config;
}

std::string absolute_path(const std::string& path) {
  if (path.starts_with('/')) return absolute_path("", path);
  return absolute_path(std::filesystem::current_path(), path);
}

}  // namespace baton::config
