#include "server/observe/line_format.hpp"

#include <iterator>

#include "core/escape.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/http/date.hpp"

namespace baton::observe {
namespace {

// Where a line must fit 4,096 bytes, fields get shares of 32 bytes. 7 are left for the rest.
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

LineFormat::LineFormat(const config::Log& settings) : format_(settings.format) {
  if (format_ != config::LogFormat::custom) return;
  template_ = config::LogTemplate::parse(settings.line_template);
  template_size_ = settings.line_template.size();
  id_prefix_ = random_number();
}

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
  const std::size_t share = (max_size - template_size_) / template_.parts.size();
  ++line_count_;
  for (const config::LogTemplate::Part& part : template_.parts) {
    append_log_escaped(out += part.before, or_dash(value_of(part, entry)), share);
  }
  out.append(template_.end) += '\n';
}

std::string LineFormat::value_of(const config::LogTemplate::Part& part, const Entry& entry) const {
  using Field = config::LogTemplate::Field;
  const http::Request& request = entry.exchange.request;
  const http::RequestContext& context = entry.exchange.context;
  const auto microseconds = entry.duration.count();
  std::string text;
  switch (part.field) {
    case Field::client:
      append_client(text, context.client);
      break;
    case Field::user:
      return context.user;
    case Field::time:
      return http::format_time("%Y-%m-%dT%H:%M:%SZ", std::time(nullptr));
    case Field::time_local:
      return http::format_time("%d/%b/%Y:%H:%M:%S +0000", std::time(nullptr));
    case Field::time_ms:
      return time_with_milliseconds();
    case Field::scheme:
      return !entry.tls_version.empty() || context.forwarded_https ? "https" : "http";
    case Field::tls_version:
      return std::string(entry.tls_version);
    case Field::host:
      return std::string(request.host);
    case Field::method:
      return std::string(request.method_name);
    case Field::target:
      return std::string(request.target);
    case Field::protocol:
      return std::string(request.version);
    case Field::status:
      return std::to_string(entry.exchange.status);
    case Field::reason:
      return std::string(context.reason);
    case Field::bytes:
      return std::to_string(entry.bytes_sent);
    case Field::encoding:
      return std::string(name_of(context.coding));
    case Field::duration:
      return fmt::format("{}.{:06}", microseconds / 1'000'000, microseconds % 1'000'000);
    case Field::duration_ms:
      return std::to_string(microseconds / 1000);
    case Field::referer:
      return std::string(request.referer);
    case Field::user_agent:
      return std::string(request.user_agent);
    case Field::request_id:
      return fmt::format("{:016x}{:016x}", id_prefix_, line_count_);
    case Field::header:
      return request.field(part.header_name);
  }
  return text;
}

}  // namespace baton::observe
