#include "server/quic/closure.hpp"

#include <new>

#include "server/quic/library.hpp"

namespace baton::quic {

void check(std::int64_t result) {
  if (result >= 0) return;
  const int error = static_cast<int>(result);
  switch (error) {
    case NGTCP2_ERR_NOMEM:
      throw std::bad_alloc();
    case NGTCP2_ERR_DRAINING:  // The client has closed it.
    case NGTCP2_ERR_DROP_CONN:
      throw Closure{};
    case NGTCP2_ERR_IDLE_CLOSE:
      throw Closure{.reason = ipc::CloseReason::idle_timeout};
    default:
      throw Closure{Closure::Frame::of_transport, ngtcp2_err_infer_quic_transport_error_code(error),
                    ipc::CloseReason::protocol_error, ngtcp2_strerror(error)};
  }
}

}  // namespace baton::quic
