#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "server/deploy/commands.hpp"
#include "server/master/invocation.hpp"

namespace baton {

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct CommandLine {
  enum class Task {
    serve,
    check,
    print_config,
    print_schema,
    explain,
    import_nginx,
    signal,
    deploy,
    rollback,
    releases,
    version,
    help
  };

  Task task = Task::serve;
  bool is_strict = false;
  std::string verb;
  std::string url;                  // For --explain.
  std::vector<std::string> fields;  // The headers of that request, from -H.
  std::string nginx_config;
  deploy::Options deploy;
  master::Invocation invocation;
};

/// Throws UsageError.
CommandLine parse_command_line(int argc, char** argv);

std::string help_text();

}  // namespace baton
