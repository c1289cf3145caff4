// Carries out commands from standard input on one connection, and reports on standard output.
// A message in either direction is the line "WORD STREAM NUMBER SIZE", and then SIZE bytes.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <stdexcept>

#include "tools/http3/connection.hpp"

namespace client {
namespace {

struct Command {
  std::string word;
  StreamId stream = 0;
  std::uint64_t number = 0;
  std::string payload;
};

// Each name and each value is preceded by its size and a colon, so that it may hold any byte.
Fields parse_fields(const std::string& payload) {
  std::istringstream input(payload);
  const auto next = [&input] {
    std::size_t size = 0;
    (input >> size).ignore();
    std::string text(size, '\0');
    input.read(text.data(), static_cast<std::streamsize>(size));
    return text;
  };
  Fields fields;
  while (input.peek() != EOF) {
    std::string name = next();
    fields.emplace_back(std::move(name), next());
  }
  return fields;
}

class Bridge final : public Connection {
 public:
  using Connection::Connection;

  // Output is queued, so that packets are acknowledged while the test attends to something else.
  void run() {
    fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
    for (;;) {
      while (!is_closed() && execute_next()) {
      }
      flush();
      write_output();
      std::array<pollfd, 3> polled = {{{STDIN_FILENO, POLLIN},
                                       {socket(), POLLIN},
                                       {output_.empty() ? -1 : STDOUT_FILENO, POLLOUT}}};
      const Nanoseconds retry = input_.empty() ? UINT64_MAX : now() + 10 * NGTCP2_MILLISECONDS;
      poll_until(polled, std::min(expiry(), retry));
      if (polled[1].revents != 0) receive();
      if (polled[0].revents != 0 && !read_input()) return close();
    }
  }

 private:
  bool read_input() {
    std::array<char, 1 << 16> buffer;
    const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (size > 0) input_.append(buffer.data(), static_cast<std::size_t>(size));
    return size > 0;
  }

  void write_output() {
    if (output_.empty()) return;
    const ssize_t size = ::write(STDOUT_FILENO, &output_[written_], output_.size() - written_);
    if (size > 0) written_ += static_cast<std::size_t>(size);
    if (written_ == output_.size()) output_.erase(0, std::exchange(written_, 0));
  }

  bool execute_next() {
    const std::size_t end = input_.find('\n');
    if (end == std::string::npos) return false;
    Command command;
    std::size_t size = 0;
    std::istringstream(input_.substr(0, end)) >> command.word >> command.stream >> command.number >>
        size;
    if (input_.size() < end + 1 + size) return false;
    command.payload = input_.substr(end + 1, size);
    if (!execute(command)) return false;
    input_.erase(0, end + 1 + size);
    return true;
  }

  // A command that QUIC does not allow yet gives false. It then waits, as do those behind it.
  bool execute(const Command& command) {
    const auto& [word, stream, number, payload] = command;
    if (word == "request") return request(parse_fields(payload), number != 0) >= 0;
    if (word == "open") return open_raw(number != 0) >= 0;
    if (word == "migrate") return migrate(payload);
    if (word == "update-key") return update_key();
    if (word == "write") {
      write(stream, payload, number != 0);
    } else if (word == "cancel") {
      cancel(stream, number);
    } else if (word == "grant") {
      grant(stream, number);
    } else if (word == "rebind") {
      rebind(payload);
    } else {
      throw std::invalid_argument("unknown command " + word);
    }
    return true;
  }

  void report(const std::string& word, StreamId stream = 0, std::uint64_t number = 0,
              std::string_view payload = {}) {
    output_ += word + ' ' + std::to_string(stream) + ' ' + std::to_string(number) + ' ' +
               std::to_string(payload.size()) + '\n';
    output_ += payload;
  }

  void on_ready() override { report("ready", 0, tls().is_resumed(), tls().certificate()); }
  void on_retry() override { report("retry"); }
  void on_ticket() override { report("ticket", 0, 0, tls().saved()); }
  void on_field(StreamId stream, std::string_view name, std::string_view value) override {
    report("field", stream, name.size(), std::string(name).append(value));
  }
  void on_data(StreamId stream, std::string_view bytes) override {
    report("data", stream, 0, bytes);
  }
  void on_end(StreamId stream) override { report("end", stream); }
  void on_reset(StreamId stream, std::uint64_t code) override { report("reset", stream, code); }
  void on_goaway(StreamId first_refused) override { report("goaway", first_refused); }
  void on_closed(std::string_view how, std::uint64_t code) override {
    report("closed", 0, code, how);
  }

  std::string input_;
  std::string output_;
  std::size_t written_ = 0;
};

}  // namespace

void run_bridge(const Options& options) {
  const Target target(options);
  Bridge(target).run();
}

}  // namespace client
