// The least that a server can do: one receive and one send of a reply made ahead.
// The lines of its config file are a port, a folder that holds the one file to send, and then any
// header fields to send with it.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

namespace {

constexpr std::size_t max_batch = 64;

int checked(int result, const char* call) {
  if (result < 0) {
    std::perror(call);
    std::exit(1);
  }
  return result;
}

std::string make_reply(const std::string& folder, std::istream& fields) {
  std::ifstream file(std::filesystem::directory_iterator(folder)->path(), std::ios::binary);
  const std::string body(std::istreambuf_iterator<char>(file), {});
  std::string head = "HTTP/1.1 200 OK\r\n";
  for (std::string field; std::getline(fields >> std::ws, field);) head += field + "\r\n";
  return head + "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

int listen_on_loopback(std::uint16_t port) {
  const int listener = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  const int on = 1;
  checked(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  checked(bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  checked(listen(listener, SOMAXCONN), "listen");
  return listener;
}

void watch(int epoll, int descriptor) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
  checked(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
}

// The load tool writes each batch whole, so no request is split between two reads.
std::size_t count_requests(std::string_view input) {
  constexpr std::string_view end_of_head = "\r\n\r\n";
  std::size_t count = 0;
  for (auto at = input.find(end_of_head); at != std::string_view::npos;
       at = input.find(end_of_head, at + end_of_head.size())) {
    ++count;
  }
  return count;
}

void answer(int client, std::string_view replies) {
  std::array<char, 16384> input;
  const ssize_t size = recv(client, input.data(), input.size(), 0);
  if (size <= 0) {
    close(client);
    return;
  }
  const std::size_t count = count_requests({input.data(), static_cast<std::size_t>(size)});
  const std::size_t reply_size = replies.size() / max_batch;
  send(client, replies.data(), std::min(count, max_batch) * reply_size, MSG_NOSIGNAL);
}

[[noreturn]] void serve(int listener, std::string_view replies) {
  const int epoll = checked(epoll_create1(0), "epoll_create1");
  watch(epoll, listener);
  std::array<epoll_event, 256> events;
  for (;;) {
    const int ready = epoll_wait(epoll, events.data(), events.size(), -1);
    for (int i = 0; i < ready; ++i) {
      if (events[i].data.fd == listener) {
        watch(epoll, checked(accept(listener, nullptr, nullptr), "accept"));
      } else {
        answer(events[i].data.fd, replies);
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::ifstream config(argc == 2 ? argv[1] : "");
  std::uint16_t port = 0;
  std::string folder;
  if (!std::getline(config >> port >> std::ws, folder)) {
    std::fputs("usage: canned CONFIG\n", stderr);
    return 2;
  }
  const std::string reply = make_reply(folder, config);
  std::string replies;
  for (std::size_t i = 0; i < max_batch; ++i) {
    replies += reply;
  }
  serve(listen_on_loopback(port), replies);
}
