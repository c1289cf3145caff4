#pragma once

#include <stdexcept>
#include <string>

#include "core/address.hpp"
#include "core/fd.hpp"
#include "core/file_version.hpp"
#include "core/pinned.hpp"

// Making single listening sockets. Errors are thrown, and name the cause and the fix.
namespace baton::master {

class AddressInUse : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Whether this machine has the address's family, and the address itself.
bool is_available(const SocketAddress& address);

/// Binds without SO_REUSEPORT for a moment, to make sure that nobody listens there: a second
/// server would otherwise join the first one's group and silently take half its traffic.
/// Returns the address, with a free port in place of port 0.
SocketAddress claim(const SocketAddress& address);

/// A socket that is bound but does not listen yet, so it attracts no connection.
UniqueFd bind_socket(const SocketAddress& address);
void start_listening(int socket, const SocketAddress& address);

// As claim() and bind_socket(), for UDP. Such a socket gets packets as soon as it is bound.
bool is_free_for_udp(const SocketAddress& address);
UniqueFd bind_udp_socket(const SocketAddress& address);

/// Sets the options that accepted connections inherit.
void tune_listener(int socket);
/// Whether an IPv6 socket takes IPv4 connections too.
bool is_dual_stack(int socket);

/// Removes a file that we made when it is destroyed, unless a later server has made it anew.
class OwnedPath : Pinned {
 public:
  explicit OwnedPath(std::string path) : path_(std::move(path)), version_(FileVersion::of(path_)) {}
  ~OwnedPath();

  /// Leaves the file for the next server.
  void release() { path_.clear(); }
  bool is_at(const std::string& path) const { return FileVersion::of(path) == version_; }

 private:
  std::string path_;
  FileVersion version_;
};

}  // namespace baton::master
