#include "server/observe/line_format.hpp"

#include <iterator>

#include "config/placeholders.hpp"
#include "core/escape.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/http/date.hpp"

namespace baton::observe {
namespace {

// Where a line must fit 4,096 bytes, fields get shares of 32 bytes. 8 are left for the rest.
constexpr std::size_t shares_per_line = 128;
constexpr std::size_t word_shares = 1;
constexpr std::size_t reason_shares = 3;
constexpr std::size_t name_shares = 8;
constexpr std::size_t agent_shares = 16;
constexpr std::size_t referer_shares = 24;
constexpr std::size_t target_shares = 58;

std::string_view or_dash(std::string_view text) {
  return text.empty() ? "-" : text;
}

void append_client(std::string& out, const IpAddress& client) {
  if (client == IpAddress{}) {
    out += "unix:";
  } else {
    client.append_to(out);
  }
}

std::string time_with_milliseconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch() / 1ms;
  return fmt::format("{}.{:03}Z", http::format_time("%Y-%m-%dT%H:%M:%S", now / 1000), now % 1000);
}

}  // namespace

LineFormat::LineFormat(const config::Log& settings)
    : format_(settings.format), template_(settings.line_template), id_prefix_(random_number()) {}

void LineFormat::append(std::string& out, const Entry& entry, std::size_t max_size) {
  if (format_ == config::LogFormat::custom) return append_custom(out, entry, max_size);
  const bool is_json = format_ == config::LogFormat::json;
  if (const std::time_t now = std::time(nullptr); now != second_) {
    second_ = now;
    time_text_ = http::format_time(
        is_json ? R"({"time":"%Y-%m-%dT%H:%M:%SZ","client":")" : " [%d/%b/%Y:%H:%M:%S +0000] \"",
        now);
  }
  const std::size_t share = max_size / shares_per_line;
  is_json ? append_json(out, entry, share) : append_combined(out, entry, share);
}

void LineFormat::append_combined(std::string& out, const Entry& entry, std::size_t share) const {
  const http::Request& request = entry.exchange.request;
  const auto add = [&](std::string_view before, std::string_view text, std::size_t shares) {
    append_log_escaped(out += before, text, shares * share);
  };
  append_client(out, entry.exchange.context.client);
  add(" - ", or_dash(entry.exchange.context.user), name_shares);
  add(time_text_, request.method_name, word_shares);
  add(" ", request.target, target_shares);
  add(" ", request.version, word_shares);
  append_number(out += "\" ", static_cast<std::uint64_t>(entry.exchange.status));
  append_number(out += ' ', entry.bytes_sent);
  add(" \"", or_dash(request.referer), referer_shares);
  add("\" \"", or_dash(request.user_agent), agent_shares);
  out += "\"\n";
}

void LineFormat::append_json(std::string& out, const Entry& entry, std::size_t share) const {
  const http::Request& request = entry.exchange.request;
  const auto add = [&](std::string_view key, std::string_view text, std::size_t shares) {
    append_json_escaped(out.append("\",\"").append(key).append("\":\""), text, shares * share);
  };
  out += time_text_;
  append_client(out, entry.exchange.context.client);
  add("user", entry.exchange.context.user, name_shares);
  add("host", request.host, name_shares);
  add("method", request.method_name, word_shares);
  add("target", request.target, target_shares);
  add("protocol", request.version, word_shares);
  add("referer", request.referer, referer_shares);
  add("user_agent", request.user_agent, agent_shares);
  add("encoding", name_of(entry.exchange.context.coding), word_shares);
  add("reason", entry.exchange.context.reason, reason_shares);
  fmt::format_to(std::back_inserter(out), "\",\"status\":{},\"bytes\":{},\"duration\":{}.{:06}}}\n",
                 entry.exchange.status, entry.bytes_sent, entry.duration.count() / 1'000'000,
                 entry.duration.count() % 1'000'000);
}

void LineFormat::append_custom(std::string& out, const Entry& entry, std::size_t max_size) {
  const std::size_t share = (max_size - template_.text.size()) / template_.field_count;
  ++line_count_;
  config::expand(template_.text, out, [&](std::string_view name) {
    append_log_escaped(out, or_dash(value_of(name, entry)), share);
  });
  out += '\n';
}

std::string LineFormat::value_of(std::string_view name, const Entry& entry) const {
  const http::Request& request = entry.exchange.request;
  const http::RequestContext& context = entry.exchange.context;
  const auto microseconds = entry.duration.count();
  const bool is_https = !entry.tls_version.empty() || context.forwarded_https;
  if (name == "client") return context.client == IpAddress{} ? "unix:" : context.client.text();
  if (name == "user") return context.user;
  if (name == "time") return http::format_time("%Y-%m-%dT%H:%M:%SZ", std::time(nullptr));
  if (name == "time_local") return http::format_time("%d/%b/%Y:%H:%M:%S +0000", std::time(nullptr));
  if (name == "time_ms") return time_with_milliseconds();
  if (name == "scheme") return is_https ? "https" : "http";
  if (name == "tls_version") return std::string(entry.tls_version);
  if (name == "host") return std::string(request.host);
  if (name == "method") return std::string(request.method_name);
  if (name == "target") return std::string(request.target);
  if (name == "protocol") return std::string(request.version);
  if (name == "status") return std::to_string(entry.exchange.status);
  if (name == "reason") return std::string(context.reason);
  if (name == "bytes") return std::to_string(entry.bytes_sent);
  if (name == "encoding") return std::string(name_of(context.coding));
  if (name == "duration") {
    return fmt::format("{}.{:06}", microseconds / 1'000'000, microseconds % 1'000'000);
  }
  if (name == "duration_ms") return std::to_string(microseconds / 1000);
  if (name == "referer") return std::string(request.referer);
  if (name == "user_agent") return std::string(request.user_agent);
  if (name == "request_id") return fmt::format("{:016x}{:016x}", id_prefix_, line_count_);
  return request.field(name.substr(config::LogTemplate::header_prefix.size()));
}

}  // namespace baton::observe
