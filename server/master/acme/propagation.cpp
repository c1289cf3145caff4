#include "server/master/acme/propagation.hpp"

#include <poll.h>
#include <resolv.h>

#include <algorithm>
#include <array>
#include <thread>

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/text.hpp"

namespace baton::master::acme {
namespace {

constexpr Duration propagation_limit = 5min;
constexpr Duration propagation_interval = 500ms;
constexpr int answer_timeout_ms = 2000;

/// The data of the TXT records in a reply (RFC 1035 §4.1).
std::set<std::string> txt_records_in(const unsigned char* reply, const unsigned char* end) {
  const auto number_at = [](const unsigned char* at) { return at[0] << 8 | at[1]; };
  std::set<std::string> records;
  const unsigned char* at = reply + NS_HFIXEDSZ;
  const auto skip_name_and = [&](int fixed_size) {
    const int name_size = ::dn_skipname(at, end);
    if (name_size < 0 || end - at < name_size + fixed_size) return false;
    at += name_size + fixed_size;
    return true;
  };
  if (!skip_name_and(NS_QFIXEDSZ)) return records;
  for (int left = number_at(reply + 6); left > 0 && skip_name_and(NS_RRFIXEDSZ); --left) {
    const int size = number_at(at - 2);
    if (end - at < size) break;
    if (number_at(at - NS_RRFIXEDSZ) == ns_t_txt) records.emplace(at, at + size);
    at += size;
  }
  return records;
}

/// Nothing if the resolver does not answer. The C library cannot be told which one to ask.
std::optional<std::set<std::string>> ask_for_txt(const SocketAddress& resolver,
                                                 const std::string& name) {
  std::array<unsigned char, NS_PACKETSZ> packet{};
  const int query_size = ::res_mkquery(ns_o_query, name.c_str(), ns_c_in, ns_t_txt, nullptr, 0,
                                       nullptr, packet.data(), packet.size());
  const UniqueFd socket(::socket(resolver.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  NativeAddress address = resolver.to_native();
  pollfd readable{.fd = socket.get(), .events = POLLIN};
  if (query_size < 0 || ::connect(socket.get(), address.get(), address.size) != 0 ||
      ::send(socket.get(), packet.data(), static_cast<std::size_t>(query_size), 0) < 0 ||
      ::poll(&readable, 1, answer_timeout_ms) != 1) {
    return std::nullopt;
  }
  const ssize_t size = ::recv(socket.get(), packet.data(), packet.size(), 0);
  if (size < NS_HFIXEDSZ) return std::nullopt;
  return txt_records_in(packet.data(), packet.data() + size);
}

}  // namespace

Propagation::Propagation(std::string_view host, const std::vector<std::string>& resolvers)
    : name_("_acme-challenge." + std::string(host.substr(host.starts_with('*') ? 2 : 0))) {
  for (const std::string& text : resolvers) {
    const std::optional<IpAddress> ip = IpAddress::parse(text);
    resolvers_.push_back(ip ? SocketAddress{*ip, NS_DEFAULTPORT}
                            : resolve_address(contains(text, ':') ? text : text + ":53").at(0));
    if (auto records = ask_for_txt(resolvers_.back(), name_)) earlier_records_.merge(*records);
  }
}

bool Propagation::has_arrived() const {
  bool has_answer = false;
  for (const SocketAddress& resolver : resolvers_) {
    const auto records = ask_for_txt(resolver, name_);
    if (records && std::ranges::includes(earlier_records_, *records)) return false;
    has_answer = has_answer || records;
  }
  return has_answer;
}

void Propagation::wait() const {
  const TimePoint deadline = steady_now() + propagation_limit;
  while (!has_arrived() && steady_now() < deadline) {
    std::this_thread::sleep_for(propagation_interval);
  }
}

}  // namespace baton::master::acme
