#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "core/fd.hpp"

namespace baton::master::acme {

struct Command {
  std::vector<std::string> words;
  std::vector<std::string> variables;
  std::string secret;  // If there is one, it is the first argument, but `ps` does not show it.
};

/// A program that is run to its end, and told what to do as its output comes.
class Process {
 public:
  /// Throws if it cannot make a process. A program that cannot be run says so in its output.
  explicit Process(Command command);

  /// Returns all of stdout and stderr, once the program has ended.
  std::string finish(const std::function<void(std::string_view line)>& on_line = {});
  void type(std::string_view input) const { write_all(channel_.get(), input); }
  void signal(int number) const;

 private:
  UniqueFd channel_;
  pid_t pid_ = 0;
};

/// Where PATH has this program, or empty.
std::string find_program(std::string_view name);

}  // namespace baton::master::acme
