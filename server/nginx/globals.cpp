#include "server/nginx/globals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/log_template.hpp"
#include "config/values.hpp"
#include "core/text.hpp"
#include "server/nginx/variables.hpp"

namespace baton::nginx {
namespace {

constexpr auto log_fields = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"body_bytes_sent", "{bytes}"},
    {"host", "{host}"},
    {"http_host", "{host}"},
    {"http_referer", "{referer}"},
    {"http_user_agent", "{user_agent}"},
    {"remote_addr", "{client}"},
    {"remote_user", "{user}"},
    {"request", "{method} {target} {protocol}"},
    {"request_id", "{request_id}"},
    {"request_method", "{method}"},
    {"request_time", "{duration}"},
    {"request_uri", "{target}"},
    {"scheme", "{scheme}"},
    {"server_protocol", "{protocol}"},
    {"ssl_protocol", "{tls_version}"},
    {"status", "{status}"},
    {"time_iso8601", "{time}"},
    {"time_local", "{time_local}"},
});

std::string log_field(std::string name, const Directive& format, Report& report) {
  for (const auto& [variable, field] : log_fields) {
    if (variable == name) return std::string(field);
  }
  if (!name.starts_with("http_")) {
    report.differs(format, "the log has a - for variables such as $" + name);
    return "-";
  }
  std::replace(name.begin(), name.end(), '_', '-');
  return "{header." + name.substr(5) + '}';
}

std::string log_template(const Directive& format, Report& report) {
  std::string source;
  for (std::size_t i = format.arg(1).starts_with("escape=") ? 2 : 1; i < format.args.size(); ++i)
    source += format.args[i];
  if (trim(source).starts_with('{')) {
    report.differs(format, "the log is JSON with baton's own fields, and so is the error log");
    return "json";
  }
  std::string text;
  std::string_view rest = source;
  while (contains(rest, '$')) {
    text += take_until(rest, '$');
    text += log_field(take_name(rest), format, report);
  }
  config::LogTemplate::parse(text += rest);
  return text;
}

void find_access_logs(const Directive& block, Directives& logs, Report& report) {
  bool is_first = true;
  for (const Directive& child : block.children) {
    if (child.name == "server" || child.name == "location" || child.name == "if")
      find_access_logs(child, logs, report);
    if (child.name != "access_log" || child.arg(0) == "off") continue;
    if (!std::exchange(is_first, false)) {
      report.differs(child, "baton writes a request to one log only, which is the first");
      continue;
    }
    logs.push_back(&child);
    const auto is_condition = [](const std::string& word) {
      return word.starts_with("if=") || word.starts_with("gzip");
    };
    if (std::ranges::any_of(child.args, is_condition))
      report.differs(child, "baton logs every request, and does not compress the log");
  }
}

void add_format(Node& table, const Directive& http, Report& report) {
  Directives logs;
  find_access_logs(http, logs, report);
  const auto format_of = [](const Directive* log) {
    return log->args.size() > 1 ? log->arg(1) : "combined";
  };
  const std::string name = logs.empty() ? "combined" : format_of(logs.front());
  for (const Directive* log : logs) {
    if (format_of(log) != name) report.differs(*log, "baton has one format for all logs: " + name);
  }
  if (name == "combined") return;
  for (const Directive* format : children_named(http, "log_format")) {
    if (format->arg(0) != name) continue;
    report.attempt(*format, [&] { put(table, "format", log_template(*format, report)); });
    return;
  }
  report.differs(*logs.front(), "its log_format is missing, so the log has the combined format");
}

Node log_table(const Directive& top, const Directive& http, Context& context) {
  Node table;
  if (const Directives logs = children_named(http, "access_log"); !logs.empty()) {
    context.report.attempt(*logs.front(), [&] { context.access_log = log_target(*logs.front()); });
  }
  if (context.access_log != "stdout") put(table, "access", context.access_log);
  Directives logs = children_named(http, "error_log");
  if (logs.empty()) logs = children_named(top, "error_log");
  for (const Directive* log : logs) {
    context.report.attempt(*log, [&] {
      if (log != logs.front()) return context.report.differs(*log, "baton has one error log");
      if (log_target(*log) != "stderr") put(table, "error", log_target(*log));
      // The other levels do not match nginx's, and baton says little at its default.
      if (log->args.size() > 1 && log->arg(1) == "debug") put(table, "level", "debug");
    });
  }
  add_format(table, http, context.report);
  return table;
}

Node limits_table(const Directive& top, const Scope& http, Report& report) {
  Node table;
  const auto add_time = [&](const Directives& list, const char* key) {
    if (list.empty()) return;
    const Directive& time = *list.front();
    if (time.arg(0) == "0") return report.differs(time, "baton keeps its default time");
    report.attempt(time, [&] {
      const std::string text = fmt::format("{}s", read_seconds(time.arg(0)));
      put(table, key, accepted(config::duration_from("1ms"), text));
    });
  };
  add_time(http.all("client_header_timeout"), "header_timeout");
  add_time(http.all("keepalive_timeout"), "idle_timeout");
  add_time(http.all("send_timeout"), "send_timeout");
  add_time(children_named(top, "worker_shutdown_timeout"), "drain_timeout");
  if (const Directive* buffers = http.find("large_client_header_buffers")) {
    report.attempt(*buffers, [&] {
      const std::uint64_t bytes = std::min<std::uint64_t>(read_size(buffers->arg(0)), 1024) *
                                  std::min<std::uint64_t>(read_size(buffers->arg(1)), 1 << 20);
      put(table, "header_size", size_text(std::clamp<std::uint64_t>(bytes, 1 << 10, 1 << 20)));
    });
  }
  return table;
}

}  // namespace

Node global_settings(const Directive& top, const Directive& http, const Scope& scope,
                     Context& context) {
  Node document;
  for (const Directive& directive : top.children) {
    if (&top == &http || is_among(directive.name, "http error_log")) continue;
    context.report.attempt(directive, [&] {
      if (is_among(directive.name, "user worker_processes") &&
          children_named(top, directive.name).size() > 1) {
        directive.fail("it is there twice");
      } else if (directive.name == "user") {
        put(document, "user", directive.arg(0));
      } else if (directive.name == "worker_processes" && directive.arg(0) != "auto") {
        accepted(config::count_or_auto(config::max_workers), directive.arg(0));
        put(document, "workers", parse_number(directive.arg(0)).value_or(1));
      } else if (!is_tuning(directive)) {
        throw Untranslatable("baton has nothing like it");
      }
    });
  }
  put(document, "log", log_table(top, http, context));
  put(document, "limits", limits_table(top, scope, context.report));
  return document;
}

}  // namespace baton::nginx
