#pragma once

#include "core/log.hpp"
#include "server/ipc/stats.hpp"
#include "server/proxy/outgoing_head.hpp"
#include "server/proxy/pool.hpp"
#include "server/proxy/read_buffers.hpp"
#include "server/proxy/reply_parser.hpp"

namespace baton::proxy {

/// The size at which a relay stops taking more of a request.
constexpr std::size_t upload_buffer_size = 64 * 1024;

/// What the relays of one worker share.
struct RelayWorkspace {
  EventLoop& loop;
  ipc::WorkerStats& stats;
  ReadBuffers buffers;
  log::Throttle reports;
};

/// Speaks HTTP/1.1 to a backend for one request, on a connection that it borrows from a pool.
class BackendRelay final : public http::Relay, Pool::Borrower {
 public:
  /// Both references must outlive this.
  BackendRelay(RelayWorkspace& workspace, std::shared_ptr<Pool> pool, Waker& client,
               OutgoingHead head, const http::Rules& rules);
  ~BackendRelay() override { pool_->cancel(*this); }

  bool has_room() const override { return unsent().size() < upload_buffer_size; }
  void send(std::string_view bytes, bool is_last) override;
  void receive() override;
  const Head* head() const override { return parser_.head(); }
  std::string_view reply() const override { return reply_; }
  const std::shared_ptr<const SharedBytes>& reply_owner() const override { return owner_; }
  void consume(std::size_t count) override;
  bool has_ended() const override { return parser_.has_ended(); }
  const Failure* failure() const override { return failure_ ? &*failure_ : nullptr; }
  std::size_t memory_size() const override;

 private:
  void use_connection(std::unique_ptr<BackendConnection> connection) override;
  void fail_to_connect(std::string_view cause) override;

  std::string_view unsent() const { return std::string_view(request_.bytes).substr(sent_); }
  bool is_tunnel() const { return head() != nullptr && head()->is_tunnel(); }
  bool is_over() const { return has_ended() || failure_; }
  void on_event();
  void flush();
  void take(const std::shared_ptr<SharedBytes>& buffer, std::size_t size);
  void keep(std::string_view body, const std::shared_ptr<SharedBytes>& buffer);
  void on_close(bool is_orderly);
  void note_progress();
  void time_out();
  void fail(Failure failure);
  void blame_backend(ipc::Total count, Failure failure);

  RelayWorkspace& workspace_;
  std::shared_ptr<Pool> pool_;
  Waker& client_;
  Duration timeout_;
  std::uint64_t body_allowance_;
  Timer timer_;
  std::unique_ptr<BackendConnection> connection_;

  OutgoingHead request_;  // The body joins its bytes. What is sent stays while it can be repeated.
  std::size_t sent_ = 0;
  bool can_repeat_;
  bool has_started_ = false;
  bool request_ended_ = false;

  ReplyParser parser_;
  std::string_view reply_;  // It lies in one of the next two.
  std::shared_ptr<const SharedBytes> owner_;
  std::string copy_;
  bool may_be_silent_ = false;  // For a tunnel or an event stream.
  std::optional<Failure> failure_;
};

}  // namespace baton::proxy
