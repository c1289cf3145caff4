// An HTTP/3 client for the tests and the benchmarks. It trusts any certificate.

#include <cstdio>
#include <exception>
#include <map>
#include <stdexcept>
#include <string_view>

#include "tools/http3/options.hpp"

namespace {

constexpr const char* usage = R"(usage: http3-client load ADDRESS PORT [OPTION]... PATH...
       http3-client bridge ADDRESS PORT [OPTION]...

load asks for the paths in turn. It prints "ready" once it has had as many replies as it has
connections, and its counts as JSON at the end.
  --connections=N      (default: 1)
  --streams=N          requests at once on each connection (default: 1)
  --seconds=N          (default: until standard input ends)
  --header=NAME:VALUE  may be repeated
  --status=N           the status that each reply must have (default: 200)
  --length=N           the size that each body must have
  --reconnect          a full handshake for each request
  --idle               one request on each connection, which is then held open

bridge makes one connection, which tools/rig/http3.py drives over standard input and output.

Both take:
  --name=HOST          for SNI, and load's :authority; may be empty (default: localhost)
  --alpn=NAME          (default: h3)
  --algorithms=LIST    ciphers and groups, in GnuTLS's words (default: +AES-128-GCM:+GROUP-X25519)
  --identity=FILE      a client certificate and its key, as PEM
  --session=HEX        a TLS session to resume
  --window=N           flow control for each stream
  --shared-window=N    flow control for the connection
)";

void take_argument(client::Options& options, const std::string& argument) {
  const std::map<std::string, std::string*> texts = {{"--name", &options.name},
                                                     {"--alpn", &options.alpn},
                                                     {"--algorithms", &options.algorithms},
                                                     {"--identity", &options.identity},
                                                     {"--session", &options.session},
                                                     {"--status", &options.status}};
  const std::map<std::string, std::uint64_t*> numbers = {
      {"--window", &options.window},           {"--shared-window", &options.shared_window},
      {"--connections", &options.connections}, {"--streams", &options.streams},
      {"--seconds", &options.seconds},         {"--length", &options.length}};
  const std::string name = argument.substr(0, argument.find('='));
  const std::string value = argument.substr(argument.find('=') + 1);
  if (argument.starts_with('/')) {
    options.paths.push_back(argument);
  } else if (texts.contains(name)) {
    *texts.at(name) = value;
  } else if (numbers.contains(name)) {
    *numbers.at(name) = std::stoull(value);
  } else if (name == "--header") {
    const std::size_t colon = value.find(':');
    options.headers.emplace_back(value.substr(0, colon),
                                 value.substr(value.find_first_not_of(": ", colon)));
  } else if (argument == "--reconnect") {
    options.reconnects = true;
  } else if (argument == "--idle") {
    options.idles = true;
  } else {
    throw std::invalid_argument("unknown argument " + argument);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc >= 4 ? argv[1] : "";
  client::Options options;
  if (!mode.empty()) options = {.host = argv[2], .port = argv[3]};
  for (int i = 4; i < argc; ++i) take_argument(options, argv[i]);
  if (mode == "bridge") {
    client::run_bridge(options);
  } else if (mode == "load" && !options.paths.empty()) {
    client::run_load(options);
  } else {
    std::fputs(usage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "http3-client: %s\n", problem.what());
  return 1;
}
