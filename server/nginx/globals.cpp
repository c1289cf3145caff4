#include "server/nginx/globals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "config/log_template.hpp"
#include "config/values.hpp"
#include "core/text.hpp"
#include "server/nginx/values.hpp"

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

std::string table(std::string_view name, const std::string& lines) {
  return lines.empty() ? "" : fmt::format("\n[{}]\n{}", name, lines);
}

std::string log_field(std::string name, const Directive& format, Report& report) {
  for (const auto& [variable, field] : log_fields) {
    if (variable == name) return std::string(field);
  }
  if (!name.starts_with("http_")) {
    report.differs(format, fmt::format("The log has a - in place of ${}.", name));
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
    report.differs(format, "The log is JSON with baton's own fields, and so is the error log.");
    return "json";
  }
  std::string text;
  std::string_view rest = source;
  while (contains(rest, '$')) {
    text += take_until(rest, '$');
    const bool has_braces = rest.starts_with('{');
    const auto* end = std::find_if(rest.begin() + (has_braces ? 1 : 0), rest.end(),
                                   [](char c) { return !is_alphanumeric(c) && c != '_'; });
    text += log_field({rest.begin() + (has_braces ? 1 : 0), end}, format, report);
    rest = {end + (has_braces && end != rest.end() ? 1 : 0), rest.end()};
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
      report.differs(child, "baton writes a request to one log only, which is the first.");
      continue;
    }
    logs.push_back(&child);
    const auto is_condition = [](const std::string& word) {
      return word.starts_with("if=") || word.starts_with("gzip");
    };
    if (std::any_of(child.args.begin(), child.args.end(), is_condition))
      report.differs(child, "baton logs every request, and does not compress the log.");
  }
}

std::string format_line(const Directive& http, Report& report) {
  Directives logs;
  find_access_logs(http, logs, report);
  if (logs.empty()) return "";
  const auto format_of = [](const Directive* log) {
    return log->args.size() > 1 ? log->arg(1) : "combined";
  };
  const std::string name = format_of(logs.front());
  for (const Directive* log : logs) {
    if (format_of(log) != name)
      report.differs(*log, fmt::format("baton has one format for all logs, which is {}.", name));
  }
  if (name == "combined") return "";
  for (const Directive* format : children_named(http, "log_format")) {
    std::string line;
    if (format->arg(0) != name) continue;
    report.attempt(*format,
                   [&] { line = "format = " + toml_string(log_template(*format, report)) + '\n'; });
    return line;
  }
  report.differs(*logs.front(),
                 "Its log_format is not in this config, so the log has the combined format.");
  return "";
}

std::string error_lines(const Directive& log) {
  const std::string target = log_target(log);
  const std::string level = log.args.size() > 1 ? log.arg(1) : "";
  std::string lines = target == "stderr" ? "" : "error = " + toml_string(target) + '\n';
  // The other levels do not match nginx's, and baton says little at its default.
  if (level == "debug") lines += "level = \"debug\"\n";
  return lines;
}

}  // namespace

std::string process_lines(const Directive& top, const Directive& http, Report& report) {
  if (&top == &http) return "";
  std::map<std::string, std::string> lines;
  for (const Directive& directive : top.children) {
    if (&directive == &http || directive.name == "error_log" ||
        directive.name == "worker_shutdown_timeout")
      continue;
    report.attempt(directive, [&] {
      if (directive.name == "user") {
        lines["user"] = toml_string(directive.arg(0));
        if (directive.args.size() > 1 && directive.arg(1) != directive.arg(0))
          report.differs(directive, "The workers have the user's own groups.");
      } else if (directive.name == "worker_processes" && directive.arg(0) != "auto") {
        accepted(config::count_or_auto(config::max_workers), directive.arg(0));
        lines["workers"] = std::to_string(parse_number(directive.arg(0)).value_or(1));
      } else if (is_tuning(directive)) {
        report.drop(directive);
      } else {
        throw Untranslatable("baton has nothing like it");
      }
    });
  }
  std::string text;
  for (const auto& [key, value] : lines) text += fmt::format("{} = {}\n", key, value);
  return text;
}

std::string log_table(const Directive& top, const Directive& http, Context& context) {
  Report& report = context.report;
  std::string lines;
  if (const Directives logs = children_named(http, "access_log"); !logs.empty()) {
    report.attempt(*logs.front(), [&] { context.access_log = log_target(*logs.front()); });
  }
  if (context.access_log != "stdout") lines += "access = " + toml_string(context.access_log) + '\n';
  Directives logs = children_named(http, "error_log");
  for (const Directive* log : &top != &http ? children_named(top, "error_log") : Directives())
    logs.push_back(log);
  for (const Directive* log : logs) {
    if (log == logs.front()) {
      report.attempt(*log, [&] { lines += error_lines(*log); });
    } else {
      report.differs(*log, "baton has one error log for all sites.");
    }
  }
  return table("log", lines + format_line(http, report));
}

std::string limits_table(const Directive& top, const Scope& http, Report& report) {
  std::string lines;
  const auto add_time = [&](const Directive* directive, const char* key) {
    if (directive == nullptr) return;
    if (directive->arg(0) == "0")
      return report.differs(*directive, "baton keeps its default time.");
    report.attempt(*directive, [&] {
      const std::string time = fmt::format("{}s", read_seconds(directive->arg(0)));
      lines += fmt::format("{} = \"{}\"\n", key, accepted(config::duration_from("1ms"), time));
    });
  };
  add_time(http.find("client_header_timeout"), "header_timeout");
  add_time(http.find("keepalive_timeout"), "idle_timeout");
  add_time(http.find("send_timeout"), "send_timeout");
  if (const Directives drains = children_named(top, "worker_shutdown_timeout"); !drains.empty())
    add_time(drains.front(), "drain_timeout");
  if (const Directive* buffers = http.find("large_client_header_buffers")) {
    report.attempt(*buffers, [&] {
      const std::uint64_t bytes = std::min<std::uint64_t>(read_size(buffers->arg(0)), 1024) *
                                  std::min<std::uint64_t>(read_size(buffers->arg(1)), 1 << 20);
      lines += fmt::format("header_size = \"{}\"\n",
                           size_text(std::clamp<std::uint64_t>(bytes, 1 << 10, 1 << 20)));
    });
  }
  return table("limits", lines);
}

}  // namespace baton::nginx
