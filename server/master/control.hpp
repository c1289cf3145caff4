#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "core/event_loop.hpp"
#include "core/record.hpp"
#include "server/master/verbs.hpp"

// The socket behind `baton -s`. It is in the abstract namespace, so it needs no setting and no
// writable folder. Its name has hashes of the config's path, and a random part so that nobody can
// take the name first; clients find it in /proc/net/unix. Both sides check the other's user.
namespace baton::master {

struct ControlReply {
  bool ok = false;
  std::string text;
};

/// Sends `verb` to the master that runs `config_path`, and waits for the outcome.
/// Throws if there is no such master.
ControlReply send_command(const std::string& config_path, std::string_view verb);

class ControlServer : Pinned {
 public:
  /// Gets each verb. The client then waits under that name until it is answered.
  using OnCommand = std::function<void(std::string_view verb)>;

  ControlServer(EventLoop& loop, OnCommand on_command);

  void listen(const std::string& config_path);
  /// Answers all clients that wait under `name`.
  void answer(std::string_view name, const ControlReply& reply);
  /// Makes the clients that wait under `name` wait under `new_name`.
  void rename(std::string_view name, std::string_view new_name);

  void describe(Record& record);

 private:
  struct Client {
    UniqueFd socket;
    std::string waits_for;  // Empty until it has sent its verb.
    std::unique_ptr<Watch> watch;

    void describe(Record& record) { record.field("socket", socket).field("waits for", waits_for); }
  };

  void watch_listener();
  void accept();
  void watch(std::list<Client>::iterator client);
  void read(std::list<Client>::iterator client);

  EventLoop& loop_;
  OnCommand on_command_;
  UniqueFd listener_;
  std::optional<Watch> watch_;
  Timer resume_;
  std::list<Client> clients_;
};

}  // namespace baton::master
