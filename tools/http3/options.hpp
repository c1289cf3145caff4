// The command line, which main.cpp describes.

#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace client {

using Fields = std::vector<std::pair<std::string, std::string>>;

struct Options {
  std::string host;
  std::string port;
  std::string name = "localhost";
  std::string alpn = "h3";
  std::string algorithms = "+AES-128-GCM:+GROUP-X25519";
  std::string identity;
  std::string session;
  // These are Chromium's windows.
  std::uint64_t window = 6 << 20;
  std::uint64_t shared_window = 15 << 20;

  std::vector<std::string> paths;
  Fields headers;
  std::string status = "200";
  std::uint64_t connections = 1;
  std::uint64_t streams = 1;
  std::uint64_t seconds = 0;
  std::uint64_t length = 0;
  bool reconnects = false;
  bool idles = false;
};

void run_bridge(const Options& options);
void run_load(const Options& options);

}  // namespace client
