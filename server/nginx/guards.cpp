#include "server/nginx/guards.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/http_values.hpp"
#include "core/cidr.hpp"
#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr unsigned v4_offset = 96;

/// nginx ignores the bits past a range's length, where baton refuses them.
Cidr read_range(std::string_view text) {
  if (text == "unix:") return Cidr::parse("unix");
  const bool has_length = contains(text, '/');
  const std::string_view address = take_until(text, '/');
  Cidr range = Cidr::parse(address);
  const unsigned offset = contains(address, ':') ? 0 : v4_offset;
  if (offset == 0 && range.base.is_v4()) {
    throw Untranslatable("baton would take this for an IPv4 address, which nginx does not");
  }
  const std::uint64_t length = has_length ? parse_number(text).value_or(UINT32_MAX) : 128 - offset;
  if (length > 128 - offset) throw Untranslatable("expected an address or a CIDR range");
  range.bits = static_cast<unsigned>(length) + offset;
  range.base = masked(range.base, range.bits);
  return range;
}

std::string text_of(const Cidr& range) {
  if (range.bits == 128) return range.base == IpAddress() ? "unix" : range.base.text();
  return fmt::format("{}/{}", range.base.text(), range.bits - (range.base.is_v4() ? v4_offset : 0));
}

bool encloses(const Cidr& outer, const Cidr& inner) {
  return outer.bits <= inner.bits && outer.contains(inner.base);
}

/// Adds what is in `range` but in none of `holes`, halving it until each part is in or out.
void add_difference(const Cidr& range, const std::vector<Cidr>& holes, Names& out) {
  std::vector<Cidr> inside;
  for (const Cidr& hole : holes) {
    if (encloses(hole, range)) return;
    if (encloses(range, hole)) inside.push_back(hole);
  }
  if (inside.empty()) return out.push_back(text_of(range));
  Cidr half{range.base, range.bits + 1};
  add_difference(half, inside, out);
  half.base.bytes[range.bits / 8] |= static_cast<std::uint8_t>(0x80U >> range.bits % 8);
  add_difference(half, inside, out);
}

/// In nginx the first rule that matches decides, but in baton `deny` always wins.
struct Addresses {
  Names allow;
  Names deny;
  bool ends_in_allow_all = false;
  bool ends_in_deny_all = false;

  bool admits_nobody() const { return ends_in_deny_all && allow.empty(); }
  bool admits_everyone() const { return !ends_in_deny_all && deny.empty(); }
};

Addresses read_addresses(const Scope& scope) {
  Addresses addresses;
  std::vector<Cidr> allowed;
  for (const Directive* rule : scope.all("allow")) {
    if (rule->arg(0) == "all") {
      (rule->name == "deny" ? addresses.ends_in_deny_all : addresses.ends_in_allow_all) = true;
      break;
    }
    const Cidr range = required(*rule, [&] { return read_range(rule->arg(0)); });
    if (rule->name == "deny") {
      add_difference(range, allowed, addresses.deny);
    } else {
      allowed.push_back(range);
      addresses.allow.push_back(text_of(range));
    }
  }
  return addresses;
}

void add_password(Access& access, const Directive& realm, const State& state) {
  const Directive* users = state.scope.find("auth_basic_user_file");
  const std::string name = state.constant(realm.arg(0));
  if (name == "off" || users == nullptr) return;
  if (name.find_first_of("\"\\\t\r\n") != name.npos || !is_text(name)) {
    throw Untranslatable("a realm cannot hold quotes, backslashes or line breaks");
  }
  access.users = file_path(state.context->folder, state.constant(users->arg(0)));
  access.realm = name;
}

std::string_view option(const Directive& directive, std::string_view name) {
  for (const std::string& word : directive.args) {
    if (word.starts_with(name)) return std::string_view(word).substr(name.size());
  }
  return {};
}

void add_rate(Access& access, const Directive& limit, Context& context) {
  if (access.burst != 0) throw Untranslatable("a route has one rate, so this one is left out");
  const auto zone = context.rate_zones.find(std::string(option(limit, "zone=")));
  if (zone == context.rate_zones.end())
    throw Untranslatable("its limit_req_zone is not in this config");
  const std::string& key = zone->second->arg(0);
  if (key != "$binary_remote_addr" && key != "$remote_addr") {
    throw Untranslatable("baton limits the rate only by the client's address");
  }
  std::string rate(option(*zone->second, "rate="));
  std::erase(rate, 'r');
  access.rate = accepted(config::as_rate, rate);
  access.burst =
      1 + std::min<std::uint64_t>(parse_number(option(limit, "burst=")).value_or(0), 999'999);
  const Directive* first = context.rate_zone_users.try_emplace(zone->first, &limit).first->second;
  if (first != &limit) {
    context.report.weakens(
        limit, fmt::format("baton counts these requests apart from those at {}", first->place()));
  }
  context.report.differs(limit, "past the rate, baton answers 429 and delays no request");
}

void add_limits(Route& route, const Scope& scope, Context& context) {
  for (const Directive* limit : scope.all("limit_req")) {
    try {
      add_rate(route.access, *limit, context);
    } catch (const Untranslatable& error) {
      context.report.weakens(*limit, error.what());
    }
  }
  const Directive* pace = scope.find("limit_rate");
  if (pace == nullptr || pace->arg(0) == "0") return;
  context.report.attempt(*pace, [&] {
    route.bandwidth = accepted(config::as_bandwidth, size_text(read_size(pace->arg(0))) + "/s");
  });
}

/// Whether baton takes the client's address from the header that nginx does, for the same proxies.
bool has_same_source(const Scope& scope, Context& context) {
  const Names proxies = trusted_proxies_of(scope, context.report);
  if (proxies != context.trusted_proxies) return false;
  return scope.find("set_real_ip_from") == nullptr ||
         (!proxies.empty() && !scope.is("real_ip_header", "CF-Connecting-IP"));
}

/// Why a client behind a trusted proxy could choose its address in baton and not in nginx, or
/// empty.
std::string_view why_forgeable(const Scope& scope, const Context& context) {
  const Names& proxies = context.trusted_proxies;
  if (proxies.empty()) return "";
  const bool wants_proxy_header = scope.is("real_ip_header", "proxy_protocol");
  const auto is_other = [&](const Directive* listen) {
    return listen->has_arg("proxy_protocol") != wants_proxy_header;
  };
  const Directives& listens = scope.all("listen");
  if (std::ranges::any_of(listens, is_other))
    return "baton takes the client's address from both a PROXY header and X-Forwarded-For";
  const auto is_range = [](const std::string& proxy) { return contains(proxy, '/'); };
  if (wants_proxy_header || scope.is("real_ip_recursive", "on") ||
      std::ranges::none_of(proxies, is_range))
    return "";
  return "baton acts as with `real_ip_recursive on`, so a client inside a trusted range can name "
         "any address";
}

/// A guard by address is only as good as the client's address. Returns false if that comes from
/// elsewhere than in nginx.
bool check_client_address(const Directive& guard, const Scope& scope, Context& context) {
  if (!has_same_source(scope, context)) {
    context.report.weakens(guard,
                           "baton would take the client's address from elsewhere than nginx does "
                           "here: it reads only X-Forwarded-For or a PROXY header");
    return false;
  }
  const std::string_view why = why_forgeable(scope, context);
  if (!why.empty()) context.report.weakens(guard, why);
  return true;
}

/// With `satisfy any`, either guard lets a client in. Returns false if both are needed to say that.
bool simplify_either(Addresses& addresses, Access& access) {
  if (access.users.empty()) return true;
  if (addresses.ends_in_allow_all && addresses.deny.empty()) {
    access = {};
    return true;
  }
  if (addresses.ends_in_allow_all || !addresses.allow.empty()) return false;
  addresses = {};
  return true;
}

}  // namespace

void add_guards(Route& route, const State& state) {
  const Scope& scope = state.scope;
  Context& context = *state.context;
  Addresses addresses = read_addresses(scope);
  if (const Directive* realm = scope.find("auth_basic")) {
    required(*realm, [&] { add_password(route.access, *realm, state); });
  }
  if (scope.is("satisfy", "any") && !simplify_either(addresses, route.access)) {
    throw Obstacle(*scope.find("satisfy"), "baton cannot take an address in place of a password");
  }
  if (addresses.admits_nobody()) {
    route.outcome = Outcome::refusal;
    route.status = 403;
    route.access = {};  // nginx asks for no password first.
    return;
  }
  const Directive* rule = scope.find("allow");
  if (!addresses.admits_everyone() && !check_client_address(*rule, scope, context)) {
    throw Obstacle(*rule, "it needs the client's address");
  }
  if (addresses.ends_in_deny_all) route.access.allow = addresses.allow;
  route.access.deny = addresses.deny;
  add_limits(route, scope, context);
  if (route.access.burst != 0) check_client_address(*scope.find("limit_req"), scope, context);
}

Names trusted_proxies_of(const Scope& scope, Report& report) {
  const Directive* first = scope.find("set_real_ip_from");
  if (first == nullptr) return {};
  // Cloudflare also adds the client to X-Forwarded-For, which will do for the logs.
  if (!scope.is("real_ip_header", "X-Forwarded-For") &&
      !scope.is("real_ip_header", "proxy_protocol") &&
      !scope.is("real_ip_header", "CF-Connecting-IP")) {
    const Directive* header = scope.find("real_ip_header");
    report.stop(header != nullptr ? *header : *first,
                "baton takes the client's address only from X-Forwarded-For or a PROXY header");
    return {};
  }
  Names proxies;
  for (const Directive* proxy : scope.all("set_real_ip_from")) {
    report.attempt(*proxy, [&] { proxies.push_back(text_of(read_range(proxy->arg(0)))); });
  }
  return proxies;
}

}  // namespace baton::nginx
