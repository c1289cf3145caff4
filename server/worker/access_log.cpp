#include "server/worker/access_log.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "server/http/date.hpp"

namespace baton::worker {
namespace {

constexpr std::size_t batch_size = 64 * 1024;
constexpr Duration max_batch_age = 200ms;
// Some 100,000 lines.
constexpr std::size_t max_waiting_bytes = 16 * 1024 * 1024;

bool needs_escape(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte < 0x20 || byte >= 0x7f || c == '"' || c == '\\';
}

/// Appends at most `max_size` bytes, ending in "..." if the text had to be cut.
void append_escaped(std::string& out, std::string_view text, std::size_t max_size) {
  if (text.size() <= max_size && std::none_of(text.begin(), text.end(), needs_escape)) {
    out += text;
    return;
  }
  const std::size_t start = out.size();
  for (const char c : text) {
    if (out.size() - start + std::string_view("\\x00...").size() > max_size) {
      out += "...";
      return;
    }
    if (needs_escape(c)) {
      append_hex_byte(out, "\\x", c);
    } else {
      out += c;
    }
  }
}

}  // namespace

AccessLog::AccessLog(EventLoop& loop, UniqueFd file)
    : loop_(loop),
      writer_(std::move(file), max_waiting_bytes),
      flush_timer_(loop.timers(), [this] { flush(); }) {}

void AccessLog::add(const protocol::Exchange& exchange, const IpAddress& client,
                    std::uint64_t bytes_sent) {
  if (const std::time_t now = std::time(nullptr); now != second_) {
    second_ = now;
    time_text_ = http::format_time(" [%d/%b/%Y:%H:%M:%S +0000] \"", now);
  }
  // Shares of the longest line that stays whole: 7 eighths for client text, 1 for the rest.
  const std::size_t eighth = writer_.max_line_size() / 8;
  const http::Request& request = exchange.request;
  client.append_to(batch_);
  batch_.append(" - -").append(time_text_);
  append_escaped(batch_, request.method_name, eighth / 8);
  append_escaped(batch_ += ' ', request.target, 4 * eighth);
  append_escaped(batch_ += ' ', request.version, eighth / 8);
  append_number(batch_ += "\" ", static_cast<std::uint64_t>(exchange.status));
  append_number(batch_ += ' ', bytes_sent);
  add_quoted(request.referer, 2 * eighth);
  add_quoted(request.user_agent, eighth);
  batch_ += '\n';
  if (batch_.size() >= batch_size) {
    flush();
  } else if (!flush_timer_.running()) {
    flush_timer_.start(max_batch_age);
  }
}

void AccessLog::add_quoted(std::string_view text, std::size_t max_size) {
  append_escaped(batch_ += " \"", text.empty() ? "-" : text, max_size);
  batch_ += '"';
}

void AccessLog::switch_to(UniqueFd file) {
  flush();
  writer_.switch_to(std::move(file));
}

void AccessLog::flush() {
  writer_.write(batch_);
  batch_.clear();
  if (const std::uint64_t lost = writer_.take_lost_count(); lost > 0) {
    loss_reports_.write(log::Level::error, loop_.now(),
                        fmt::format("{} access log lines were lost: the log takes no more", lost));
  }
}

}  // namespace baton::worker
