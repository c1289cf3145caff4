#include "server/master/greeting.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include <cstring>
#include <memory>

#include "config/load.hpp"
#include "core/file_version.hpp"

namespace baton::master {
namespace {

/// This machine's IPv4 addresses, which are the ones that people type.
std::vector<IpAddress> own_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(first, ::freeifaddrs);
  std::vector<IpAddress> addresses;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    NativeAddress native;
    std::memcpy(&native.storage, each->ifa_addr, sizeof(sockaddr_in));
    addresses.push_back(SocketAddress::from_native(native).ip);
  }
  return addresses;
}

}  // namespace

std::vector<std::string> greeting(const config::Flags& flags,
                                  const std::vector<ipc::Binding>& bindings) {
  const std::string served = config::absolute_path(flags.folder);
  std::vector<std::string> lines{"serving " + served};
  for (const std::string& domain : flags.domains) lines.push_back("open https://" + domain + "/");
  for (const auto& [configured, bound, purpose] : bindings) {
    // No browser opens http://0.0.0.0/.
    if (!flags.domains.empty() || !bound.ip.is_v4() || !bound.ip.is_wildcard()) continue;
    for (const IpAddress& address : own_addresses()) {
      lines.push_back(fmt::format("open {}://{}:{}/",
                                  purpose == config::Purpose::https ? "https" : "http",
                                  address.text(), bound.port));
    }
  }
  if (flags.password_is_made_up) {
    lines.push_back(fmt::format("the password of {} is {}", flags.auth_user, flags.auth_password));
  }
  if (!flags.is_one_file && !flags.listing &&
      FileVersion::of(served + "/index.html") == FileVersion()) {
    lines.emplace_back(
        "the folder has no index.html, so / is not found; --listing shows its files");
  }
  return lines;
}

}  // namespace baton::master
