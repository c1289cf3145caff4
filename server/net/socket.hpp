#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>
#include <string_view>

#include "core/event_loop.hpp"
#include "core/wait.hpp"

namespace baton::net {

/// The TCP_NOTSENT_LOWAT that sockets inherit from their listener. Few unsent bytes let a small
/// HTTP/2 reply overtake a download, and leave a client that does not read little kernel memory.
constexpr int shallow_unsent_bytes = 16 * 1024;

/// A client's non-blocking socket. It remembers what edge-triggered epoll and its own calls have
/// shown, so that no call is made in vain.
class Socket final : Pinned, Watcher {
 public:
  /// `waker` is woken on every event, and must outlive this.
  Socket(EventLoop& loop, UniqueFd fd, Waker& waker)
      : loop_(loop), waker_(waker), fd_(std::move(fd)) {}
  ~Socket();

  int fd() const { return fd_.get(); }
  /// Another process may hold it too, so closing it would not end the watch.
  void note_shared() { is_shared_ = true; }
  UniqueFd release();
  /// Asks epoll for the events that it now needs. Throws if the kernel refuses.
  void watch();
  /// The client is gone, or we have given up on it.
  bool is_broken() const { return is_broken_; }
  void give_up() { is_broken_ = true; }

  bool may_have_input() const { return may_have_input_ && !input_ended_; }
  bool input_ended() const { return input_ended_; }
  void end_input() { input_ended_ = true; }
  /// Reads once.
  std::string_view receive(std::span<char> buffer);

  /// Whether it takes no more until its next event.
  bool is_full() const { return is_full_; }
  bool can_send() const { return !is_full_ && !is_broken_; }
  void retry_output() { is_full_ = false; }
  /// How many of `wanted` bytes it would take now. If none, it counts as full.
  std::size_t room(std::size_t wanted);
  // These return how many bytes it took. `more` lets them wait for the bytes or the close to come.
  std::size_t send(std::string_view bytes, bool more);
  std::size_t send(std::span<iovec> spans, std::size_t size, bool more);
  /// Nothing if the fault lies with the file: it is too short, unreadable or unfit for sendfile.
  std::optional<std::size_t> send_file(int file, std::uint64_t offset, std::size_t size);

  /// Bytes that were sent but that the peer has not yet acknowledged.
  std::size_t unacknowledged() const;
  void shut_down() const;
  /// Makes closing discard the unacknowledged bytes, which the kernel would otherwise keep for
  /// long.
  void reset_on_close() const;

 private:
  void on_ready(std::uint32_t events) override;
  std::size_t note_sent(ssize_t count, std::size_t size);
  std::size_t measure_room() const;

  EventLoop& loop_;
  Waker& waker_;
  UniqueFd fd_;
  std::uint32_t watched_events_ = 0;
  std::uint32_t known_room_ = 0;  // Until the next send. 0 if it has not been measured.
  bool may_have_input_ = true;
  bool end_announced_ = false;  // The client has closed its side, perhaps behind unread bytes.
  bool input_ended_ = false;
  bool is_full_ = false;
  bool needs_rearming_ = false;
  bool is_broken_ = false;
  bool is_shared_ = false;
};

}  // namespace baton::net
