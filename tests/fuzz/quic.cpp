// Fuzzes the packet path with ngtcp2, nghttp3 and OpenSSL in it. A real client makes the handshake
// over loopback. The input may damage one of its packets before that is encrypted, and then
// supplies the frames of further packets, which are sealed with the client's keys.

#include <sys/socket.h>

#include "config/load.hpp"
#include "server/master/sockets.hpp"
#include "server/quic/connections.hpp"
#include "server/tls/keys.hpp"
#include "tests/fuzz/targets.hpp"
#include "tools/http3/connection.hpp"

namespace baton::fuzz {
namespace {

using namespace std::string_literals;
using quic::bytes_of;
using quic::writable_bytes;

Duration skipped_time{};

/// What the client's last packet with a short header was protected with.
struct ClientKeys {
  ngtcp2_crypto_aead aead{};
  ngtcp2_crypto_aead_ctx aead_key{};
  ngtcp2_crypto_cipher mask{};
  ngtcp2_crypto_cipher_ctx mask_key{};
  std::string id;
  std::string iv;
  std::uint32_t next_number = 0;
} client_keys;
bool awaits_mask = false;  // Whether the next mask is for that packet.

/// Bytes to put into the client's packet that is so many from now.
struct Damage {
  int packets_until = -1;
  std::size_t offset = 0;
  std::string_view bytes;
} damage;

std::uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  return static_cast<std::uint8_t>(std::exchange(input, input.substr(1)).front());
}

std::string_view take_text(std::string_view& input) {
  const std::size_t size = take_byte(input);
  return std::exchange(input, input.substr(std::min(size, input.size()))).substr(0, size);
}

std::string with_number(std::string bytes, std::uint32_t number) {
  for (auto byte = bytes.rbegin(); number != 0; number >>= 8, ++byte)
    *byte = static_cast<char>(*byte ^ static_cast<char>(number));
  return bytes;
}

/// RFC 9001 §5.3 and §5.4.
std::string sealed(std::string_view frames) {
  const std::uint32_t number = client_keys.next_number++;
  const std::string header = with_number('\x43' + client_keys.id + "\0\0\0\0"s, number);
  const std::string nonce = with_number(client_keys.iv, number);
  std::string packet = header + std::string(frames.size() + quic::tag_size, '\0');
  std::uint8_t* payload = writable_bytes(packet.data()) + header.size();
  ngtcp2_crypto_encrypt(payload, &client_keys.aead, &client_keys.aead_key, bytes_of(frames),
                        frames.size(), bytes_of(nonce), nonce.size(), bytes_of(header),
                        header.size());
  std::array<std::uint8_t, NGTCP2_HP_SAMPLELEN> mask{};
  ngtcp2_crypto_hp_mask(mask.data(), &client_keys.mask, &client_keys.mask_key, payload);
  packet.front() = static_cast<char>(packet.front() ^ (mask.front() & 0x1f));
  for (std::size_t i = 1; i <= 4; ++i) (payload - 5)[i] ^= mask.at(i);
  return packet;
}

/// A reply's size depends on its path's length.
struct SizedReplies final : net::Application {
  http::Response* respond(http::Exchange& exchange, const net::Client& client,
                          Waker& /*waker*/) override {
    const std::size_t size = exchange.request.target.size() % 4;
    refuse(exchange, client, 200).body = {
        make_piece(std::string(size * size * size * size * 1000, 'x'))};
    return &response;
  }
  http::Response& refuse(http::Exchange& exchange, const net::Client& /*client*/,
                         int status) override {
    ++unfinished;
    return response = {.status = exchange.status = status};
  }
  void finish(const http::Exchange& /*exchange*/, const net::Client& /*client*/,
              std::uint64_t /*sent*/) override {
    --unfinished;
  }
  std::unique_ptr<http::BodySource> open_body(const Piece& /*piece*/, const net::Client& /*client*/,
                                              Waker& /*waker*/) override {
    return nullptr;
  }

  http::Response response;
  std::size_t unfinished = 0;
};

struct NoTcp final : net::ConnectionSet {
  std::size_t size() const override { return 0; }
  void add_candidates(std::vector<net::Candidate>& /*candidates*/) const override {}
  void evict(std::span<const std::size_t> /*places*/, ipc::CloseReason /*reason*/) override {}
};

class QuicServer {
 public:
  QuicServer() {
    log::configure(log::Level::error,
                   [](std::string_view line) { throw std::logic_error(std::string(line)); });
    tickets_.rotate_if_due(loop_.now());
    overload_.set_max_connections(100);
    const SocketAddress& configured = config_.sites[0].listen[0].addresses[0];
    std::vector<UniqueFd> sockets;
    address = local_address(sockets.emplace_back(master::bind_udp_socket(configured)).get());
    connections_.use(
        std::make_shared<net::Endpoints>(
            config_, std::vector<ipc::Binding>{{configured, address, config::Purpose::https}},
            std::vector<std::uint64_t>{0}),
        config_.limits, "key", sockets);
    connections_.start();
    loop_.set_after_poll([this] {
      connections_.receive();
      connections_.run_batch();
    });
  }

  void turn() {
    for (int i = 0; i < 2; ++i) loop_.run_without_waiting();
  }

  void end_run() {
    connections_.close_all(ipc::CloseReason::draining);
    require(memory_.used() == 0, "all memory is given back");
    require(application_.unfinished == 0, "each reply is finished once");
  }

  SocketAddress address;

 private:
  EventLoop loop_{[] { return steady_now() + skipped_time; }};
  const config::Config config_ = config::parse(
      {.folder = "/",
       .text = "[[site]]\nlisten_tls = '127.0.0.1:0'\ncertificate = 'self-signed'\nstatus = 404"});
  const std::string key_ = tls::make_key();
  const std::shared_ptr<const tls::Certificate> certificate_ =
      tls::Certificate::parse(
          {.files = {{.text = tls::make_self_signed({"localhost"}, key_)}, {.text = key_}}})
          .certificate;
  tls::TicketKeys tickets_{};
  tls::Context tls_{tickets_,
                    {[this](const config::Site&, tls::Hello&) { return certificate_.get(); }}};
  MemoryBudget memory_{SIZE_MAX};
  ipc::WorkerStats stats_{};
  SizedReplies application_;
  NoTcp tcp_;
  net::Overload overload_{loop_, tcp_, memory_};
  quic::Connections connections_{
      loop_, application_, tls_, memory_, stats_, overload_, SharedMemory(sizeof(quic::PeerTable))};
};

struct SilentClient final : client::Connection {
  using Connection::Connection;
  void on_ready() override {}
  void on_field(client::StreamId /*stream*/, std::string_view /*name*/,
                std::string_view /*value*/) override {}
  void on_data(client::StreamId /*stream*/, std::string_view /*bytes*/) override {}
  void on_end(client::StreamId /*stream*/) override {}
  void on_reset(client::StreamId /*stream*/, std::uint64_t /*code*/) override {}
  void on_goaway(client::StreamId /*first_refused*/) override {}
  void on_closed(std::string_view /*how*/, std::uint64_t /*code*/) override {}
};

/// Each step is a byte of flags, and then a length and so many bytes of frames.
void run_steps(std::string_view input, QuicServer& server, int socket) {
  enum Flag {
    is_unsealed = 1,
    is_from_elsewhere = 2,
    skips_number = 4,
    is_padded = 8,
    is_repeated = 16
  };
  constexpr std::array<Duration, 8> delays{0ms, 0ms, 0ms, 1ms, 30ms, 1s, 11s, 70s};
  static const UniqueFd elsewhere(::socket(AF_INET, SOCK_DGRAM, 0));
  NativeAddress to = server.address.to_native();
  while (!input.empty()) {
    const unsigned flags = take_byte(input);
    const std::string frames =
        std::string(take_text(input)) + std::string((flags & is_padded) != 0 ? 1200 : 0, '\0');
    for (int count = (flags & is_repeated) != 0 ? 12 : 1; count > 0; --count) {
      client_keys.next_number += (flags & skips_number) != 0 ? 1 : 0;
      const std::string packet =
          (flags & is_unsealed) != 0 || client_keys.iv.empty() ? frames : sealed(frames);
      ::sendto((flags & is_from_elsewhere) != 0 ? elsewhere.get() : socket, packet.data(),
               packet.size(), 0, to.get(), to.size);
    }
    skipped_time += delays.at(flags >> 5);
    server.turn();
  }
}

void run_quic(std::string_view input) {
  static QuicServer server;
  static const client::Options options{.host = "127.0.0.1",
                                       .port = std::to_string(server.address.port)};
  static const client::Target target(options);
  client_keys = {};
  damage = {};
  if (const int packet = take_byte(input); packet < 8)
    damage = {packet, std::size_t{2} * take_byte(input), take_text(input)};
  SilentClient client(target);
  for (int round = 0; round < 3 && !client.is_closed(); ++round) {
    client.flush();
    server.turn();
    client.receive();
  }
  run_steps(input, server, client.socket());
  server.end_run();
}

std::string step(char flags, const std::string& frames) {
  return std::string{flags, static_cast<char>(frames.size())} + frames;
}

}  // namespace

std::vector<Target> quic_targets() {
  const std::string settings = step(0, "\x0a\x02\x03\x00\x04\x00"s);
  const std::string get = "\x01\x0d\x00\x00\xd1\xd7\x50\x01h\x51\x04/abc"s;
  const std::string request = step(0, "\x0b\x00\x0f"s + get);
  const std::string large = step(0, "\x0b\x04\x0e\x01\x0c\x00\x00\xd1\xd7\x50\x01h\x51\x03/ab"s);
  const std::string acknowledgement = step('\x60', "\x02\x05\x00\x00\x03"s);
  const std::string new_id = step(0, "\x18\x05\x01\x08idididid0123456789abcdef"s);
  return {{"quic",
           run_quic,
           {"\xff" + settings + request + large + acknowledgement + step('\xa0', "\x01"),
            "\xff" + large + step(0, "\x05\x04\x00\x04\x04\x00\x0e"s) + acknowledgement +
                step('\xe0', "\x11\x04\x7f\xff"),
            "\xff" + new_id +
                step('\x0a',
                     "\x1a"
                     "12345678\x01") +
                step(0, "\x19\x01") + large + step('\x86', "\x01"),
            "\xff" +
                step(0, "\x0a\x00\x14"s + get +
                            "\x00\x03"
                            "abc"s) +
                step('\xc0', "\x0f\x00\x14\x02\x21\x00"s),
            "\xff" + settings + step(0, "\x0e\x02\x03\x09\x80\x0f\x07\x00\x04\x00u=1"s) +
                step(0, "\x0a\x06\x02\x02\x20\x1c\x00\x00\x00"s),
            "\x00\x08\x02\xff\xff"s + request,
            "\x02\x00\x01\x01"s + step('\x09', "\xc0\x00\x00\x00\x02\x08idididid\x00"s)}}};
}

}  // namespace baton::fuzz

// The linker puts these two between the client and its cryptography.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
extern "C" int __wrap_ngtcp2_crypto_encrypt_cb(std::uint8_t* out, const ngtcp2_crypto_aead* aead,
                                               const ngtcp2_crypto_aead_ctx* key,
                                               const std::uint8_t* plain, std::size_t size,
                                               const std::uint8_t* nonce, std::size_t nonce_size,
                                               const std::uint8_t* header,
                                               std::size_t header_size) {
  using namespace baton;
  std::string frames(quic::text_of(plain, size));
  if (fuzz::damage.packets_until-- == 0 && fuzz::damage.offset < size)
    fuzz::damage.bytes.copy(&frames[fuzz::damage.offset], size - fuzz::damage.offset);
  if ((header[0] & 0x80) == 0) {
    // So early, a packet's number fits its last byte.
    const std::uint32_t number = header[header_size - 1];
    fuzz::client_keys = {
        .aead = *aead,
        .aead_key = *key,
        .id = std::string(quic::text_of(header + 1, quic::id_size)),
        .iv = fuzz::with_number(std::string(quic::text_of(nonce, nonce_size)), number),
        .next_number = number + 1};
    fuzz::awaits_mask = true;
  }
  return ngtcp2_crypto_encrypt(out, aead, key, quic::bytes_of(frames), size, nonce, nonce_size,
                               header, header_size);
}

extern "C" int __wrap_ngtcp2_crypto_hp_mask_cb(std::uint8_t* out,
                                               const ngtcp2_crypto_cipher* cipher,
                                               const ngtcp2_crypto_cipher_ctx* key,
                                               const std::uint8_t* sample) {
  if (std::exchange(baton::fuzz::awaits_mask, false)) {
    baton::fuzz::client_keys.mask = *cipher;
    baton::fuzz::client_keys.mask_key = *key;
  }
  return ngtcp2_crypto_hp_mask(out, cipher, key, sample);
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
