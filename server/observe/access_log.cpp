#include "server/observe/access_log.hpp"

#include <iterator>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "server/http/date.hpp"

namespace baton::observe {
namespace {

constexpr std::size_t batch_size = 64 * 1024;
constexpr Duration max_batch_age = 200ms;
// Some 100,000 lines.
constexpr std::size_t max_waiting_bytes = 16 * 1024 * 1024;

// Where a line must fit 4,096 bytes, fields get shares of 32 bytes. 10 are left for the rest.
constexpr std::size_t shares_per_line = 128;
constexpr std::size_t word_shares = 1;
constexpr std::size_t name_shares = 8;
constexpr std::size_t agent_shares = 16;
constexpr std::size_t referer_shares = 24;
constexpr std::size_t target_shares = 60;

std::string_view or_dash(std::string_view text) {
  return text.empty() ? "-" : text;
}

}  // namespace

AccessLog::AccessLog(EventLoop& loop, UniqueFd file, config::LogFormat format,
                     ipc::Counter& lost_lines)
    : loop_(loop),
      writer_(std::move(file), max_waiting_bytes),
      format_(format),
      lost_lines_(lost_lines),
      flush_timer_(loop.timers(), [this] { flush(); }) {}

void AccessLog::add(const Entry& entry) {
  const bool is_json = format_ == config::LogFormat::json;
  if (const std::time_t now = std::time(nullptr); now != second_) {
    second_ = now;
    time_text_ = http::format_time(
        is_json ? R"({"time":"%Y-%m-%dT%H:%M:%SZ","client":")" : " [%d/%b/%Y:%H:%M:%S +0000] \"",
        now);
  }
  is_json ? add_json(entry) : add_combined(entry);
  if (batch_.size() >= batch_size) {
    flush();
  } else if (!flush_timer_.running()) {
    flush_timer_.start(max_batch_age);
  }
}

void AccessLog::add_combined(const Entry& entry) {
  const std::size_t share = writer_.max_line_size() / shares_per_line;
  const http::Request& request = entry.exchange.request;
  const auto add = [&](std::string_view before, std::string_view text, std::size_t shares) {
    append_log_escaped(batch_ += before, text, shares * share);
  };
  add_client(entry.exchange.context.client);
  add(" - ", or_dash(entry.exchange.context.user), name_shares);
  add(time_text_, request.method_name, word_shares);
  add(" ", request.target, target_shares);
  add(" ", request.version, word_shares);
  append_number(batch_ += "\" ", static_cast<std::uint64_t>(entry.exchange.status));
  append_number(batch_ += ' ', entry.bytes_sent);
  add(" \"", or_dash(request.referer), referer_shares);
  add("\" \"", or_dash(request.user_agent), agent_shares);
  batch_ += "\"\n";
}

void AccessLog::add_json(const Entry& entry) {
  const std::size_t share = writer_.max_line_size() / shares_per_line;
  const http::Request& request = entry.exchange.request;
  const auto add = [&](std::string_view key, std::string_view text, std::size_t shares) {
    append_json_escaped(batch_.append("\",\"").append(key).append("\":\""), text, shares * share);
  };
  batch_ += time_text_;
  add_client(entry.exchange.context.client);
  add("user", entry.exchange.context.user, name_shares);
  add("host", request.host, name_shares);
  add("method", request.method_name, word_shares);
  add("target", request.target, target_shares);
  add("protocol", request.version, word_shares);
  add("referer", request.referer, referer_shares);
  add("user_agent", request.user_agent, agent_shares);
  add("encoding", name_of(entry.exchange.context.coding), word_shares);
  fmt::format_to(std::back_inserter(batch_),
                 "\",\"status\":{},\"bytes\":{},\"duration\":{}.{:06}}}\n", entry.exchange.status,
                 entry.bytes_sent, entry.duration.count() / 1'000'000,
                 entry.duration.count() % 1'000'000);
}

void AccessLog::add_client(const IpAddress& client) {
  if (client == IpAddress{}) {
    batch_ += "unix:";
  } else {
    client.append_to(batch_);
  }
}

void AccessLog::switch_to(UniqueFd file, config::LogFormat format) {
  flush();
  format_ = format;
  second_ = -1;
  writer_.switch_to(std::move(file));
}

void AccessLog::close_in_background() {
  flush();
  writer_.close_in_background();
}

void AccessLog::flush() {
  writer_.write(batch_);
  batch_.clear();
  report_losses(false);
}

AccessLog::~AccessLog() {
  flush();
  writer_.close();
  report_losses(true);
}

void AccessLog::report_losses(bool is_last) {
  const std::uint64_t lost = writer_.take_lost_count();
  if (lost == 0) return;
  lost_lines_.add(lost);
  if (is_last) loss_reports_ = {};  // The final count must get through.
  loss_reports_.write(log::Level::error, loop_.now(),
                      fmt::format("{} access log lines were lost so far: the log takes no more",
                                  lost_lines_.get()));
}

}  // namespace baton::observe
