#include "server/explain.hpp"

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "core/percent.hpp"
#include "core/resources.hpp"
#include "server/protocol/http1/head.hpp"
#include "server/proxy/connector.hpp"
#include "server/worker/service.hpp"

namespace baton {
namespace {

struct Url {
  config::Purpose purpose = config::Purpose::http;
  std::string host = "localhost";  // With its port, if it has one.
  std::string target;
};

Url parse_url(std::string_view text) {
  Url url;
  text = take_until(text, '#');
  if (!text.starts_with('/')) {
    if (text.starts_with("https://")) url.purpose = config::Purpose::https;
    if (text.starts_with("https://") || text.starts_with("http://")) {
      text.remove_prefix(text.find("//") + 2);
    }
    url.host = text.substr(0, text.find_first_of("/?"));
    text.remove_prefix(url.host.size());
  }
  if (!text.starts_with('/')) url.target = '/';
  url.target += percent_encoded(text, [](char c) { return c != ' ' && is_ascii(c); });
  return url;
}

std::string make_head(const Url& url, const std::vector<std::string>& fields) {
  std::string head = fmt::format("GET {} HTTP/1.1\r\n", url.target);
  const auto is_host = [](const std::string& field) {
    return lower_case(field).starts_with("host:");
  };
  if (std::none_of(fields.begin(), fields.end(), is_host)) head += "Host: " + url.host + "\r\n";
  for (const std::string& field : fields) head += field + "\r\n";
  return head + "\r\n";
}

/// As if every address had been bound. Those for `first` come first, in case two have port 0.
ipc::Configuration configuration_of(const config::Config& config, config::Purpose first) {
  ipc::Configuration made{.text = config.effective,
                          .memory = ipc::MemoryPlan::of(config, usable_memory(), 1)};
  made.site_slots.resize(config.sites.size());
  for (const config::Site& site : config.sites) {
    for (const config::Listen& listen : site.listen) {
      for (const SocketAddress& address : listen.addresses) {
        const auto is_same = [&](const ipc::Binding& known) {
          return known.configured == address && known.purpose == listen.purpose;
        };
        if (std::any_of(made.bindings.begin(), made.bindings.end(), is_same)) continue;
        made.bindings.push_back({address, address, listen.purpose});
      }
    }
  }
  std::stable_partition(made.bindings.begin(), made.bindings.end(),
                        [&](const ipc::Binding& binding) { return binding.purpose == first; });
  return made;
}

/// The URL's port counts most, and then having a site for its host. A port that the config does not
/// name may well be mapped to one that it does.
const net::Endpoint& choose_endpoint(const net::Endpoints& endpoints,
                                     const std::vector<ipc::Binding>& bindings,
                                     config::Purpose purpose, std::string_view host) {
  const bool is_https = purpose == config::Purpose::https;
  const std::uint64_t port =
      parse_number(host.substr(host.rfind(':') + 1)).value_or(is_https ? 443 : 80);
  const net::Endpoint* best = nullptr;
  const auto rank = [&](const net::Endpoint& endpoint) {
    return std::pair(endpoint.address.port == port, endpoint.hosts.find(host) != nullptr);
  };
  for (const ipc::Binding& binding : bindings) {
    if (binding.purpose != purpose) continue;
    const net::Endpoint* endpoint = endpoints.find(binding.bound);
    if (best == nullptr || rank(*endpoint) > rank(*best)) best = endpoint;
  }
  if (best != nullptr) return *best;
  throw std::runtime_error(is_https ? "no site has listen_tls; try http://"
                                    : "no site has listen; try https://");
}

struct Alarm final : Waker {
  void wake() override { has_rung = true; }

  bool has_rung = false;
};

const http::Response& await_response(EventLoop& loop, worker::Service& service,
                                     http::Exchange& exchange, const net::Client& client,
                                     Alarm& alarm) {
  loop.run_without_waiting();
  for (bool is_sent = false;;) {
    if (const http::Response* response = service.respond(exchange, client, alarm)) return *response;
    if (exchange.context.relay && !std::exchange(is_sent, true))
      exchange.context.relay->send({}, true);
    while (!std::exchange(alarm.has_rung, false)) loop.run_once();
    if (exchange.context.relay) exchange.context.relay->receive();
  }
}

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("{:8}{}\n", label, text);
}

std::string place(const config::Position& where) {
  return where.source->name.empty() ? "the command line" : where.file_and_line();
}

/// The service has the effective config, whose sites and routes are in the order of the user's own.
std::string describe_site(const config::Config& config, const http::RequestContext& context) {
  if (context.site == nullptr) return line("site", "none");
  const config::Site& site = config.sites[context.site->number];
  std::string text = line("site", fmt::format("{} ({})", site.name(), place(site.where)));
  if (context.rules == nullptr) return text;
  for (const config::Route* applied : context.rules->routes().subspan(1)) {
    const config::Route& route =
        site.routes[static_cast<std::size_t>(applied - context.site->config.routes.data())];
    text += line("route", fmt::format("{} ({})", route.label.empty() ? "by type" : route.label,
                                      place(route.where)));
  }
  return text;
}

std::string describe_root(const master::RootFaults& faults, const http::RequestContext& context) {
  const auto fault =
      context.rules != nullptr ? faults.find(context.rules->root.path) : faults.end();
  return fault != faults.end() ? line("root", fault->second) : "";
}

std::string describe_reply(const http::Response& response, const http::RequestContext& context) {
  std::string text;
  for (const std::string& step : *context.trace) text += line("tried", step);
  text +=
      line("status", fmt::format("{} {}", response.status, http::reason_phrase(response.status)));
  text += line("reason", context.reason.empty() ? "found" : context.reason) + '\n';
  for (std::string_view fields = response.fields; !fields.empty();) {
    text.append(take_line(fields)) += '\n';
  }
  return text;
}

}  // namespace

std::string explain(const master::LoadedConfig& loaded, const ipc::Credentials& credentials,
                    const std::string& url, const std::vector<std::string>& fields) {
  const config::Config& config = loaded.config;
  const Url parts = parse_url(url);
  const std::string head = make_head(parts, fields);
  const ipc::Configuration configuration = configuration_of(config, parts.purpose);
  const ActingAs worker(loaded.user);  // The threads that the service starts inherit this.
  ipc::WorkerStats stats{};
  std::jthread connector;
  const auto start_connector = [&](UniqueFd channel) {
    connector =
        std::jthread(proxy::serve_as_connector, std::move(channel), config::backends_of(config));
  };
  EventLoop loop;  // It must outlive the backends, which the compiled config holds.
  const auto compiled = std::make_shared<worker::CompiledConfig>(configuration);
  worker::Service service(loop, {.stats = stats,
                                 .rates = access::RateTable::make_memory(),
                                 .ticket_keys = SharedMemory(sizeof(tls::TicketKeys)),
                                 .master = -1,
                                 .max_open_files = 16,
                                 .start_connector = start_connector});
  service.update_credentials(credentials);
  service.use(compiled, SharedMemory(sizeof(ipc::SiteStats)));
  service.connect_backends();

  Alarm alarm;
  std::vector<std::string> trace;
  http::Exchange exchange;
  exchange.context.trace = &trace;
  if (protocol::http1::parse_head(head, exchange.request).error != 0) {
    throw std::runtime_error("the URL or a header is malformed; a header is -H 'Name: value'");
  }
  const std::string_view host = exchange.request.host;
  const net::Endpoint& endpoint =
      choose_endpoint(compiled->endpoints, configuration.bindings, parts.purpose, host);
  net::Client client{*IpAddress::parse("127.0.0.1"), {compiled, &endpoint}};
  if (parts.purpose == config::Purpose::https) {
    client.tls = std::make_unique<net::Handshake>(net::Handshake{&endpoint.hosts.first()});
  }
  const http::Response& response = await_response(loop, service, exchange, client, alarm);
  return line("address", endpoint.address.text()) + describe_site(config, exchange.context) +
         describe_root(loaded.root_faults, exchange.context) +
         describe_reply(response, exchange.context);
}

}  // namespace baton
