#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "config/config.hpp"
#include "core/wait.hpp"
#include "server/http/file.hpp"
#include "server/http/request.hpp"
#include "server/http/response.hpp"
#include "server/http/target.hpp"

namespace baton::http {

/// Everything that a response needs from the outside world.
class FileSource {
 public:
  /// `path` is normalised and starts with a slash.
  virtual Found find(const config::Root& root, std::string_view path, Wait& wait) = 0;

 protected:
  ~FileSource() = default;
};

/// Decides every response. It knows no protocol version, and makes no system call.
/// Its members are only buffers, kept so that a cached reply allocates nothing.
class Responder {
 public:
  explicit Responder(FileSource& files) : files_(files) {}

  /// The response, valid until the next call; or null if `wait` was parked, and then the same call
  /// is to be made again when it is woken.
  Response* respond(const Request& request, const config::Site& site, std::time_t now, Wait& wait);

  /// The response for a request that the protocol could not accept.
  Response& refuse(const Request& request, int status, std::time_t now);

 private:
  void begin(std::time_t now);
  void finish(const Request& request);
  bool decide(const Request& request, const config::Site& site, Wait& wait);
  Found find_index(const config::Site& site, Wait& wait);
  void send_file(const Request& request, const File& file);
  void send_status(int status);

  FileSource& files_;
  Target target_;
  std::string index_path_;
  Response response_;
  std::time_t now_ = -1;
  std::string common_fields_;  // For the second now_.
};

}  // namespace baton::http
