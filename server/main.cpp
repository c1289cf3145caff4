#include <unistd.h>

#include "config/schema.hpp"
#include "core/fd.hpp"
#include "server/command_line.hpp"
#include "server/explain.hpp"
#include "server/master/acme/client.hpp"
#include "server/master/control.hpp"
#include "server/master/loaded_config.hpp"
#include "server/master/master.hpp"
#include "server/master/rule_file_check.hpp"
#include "server/master/sockets.hpp"
#include "server/nginx/import.hpp"
#include "server/proxy/connector.hpp"
#include "server/version.hpp"
#include "server/worker/worker.hpp"

namespace baton {
namespace {

constexpr int exit_done = 0;
constexpr int exit_failed = 1;
constexpr int exit_usage = 2;
constexpr int exit_in_part = 3;
constexpr int exit_crashed = 4;

int print(const std::string& text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to stdout");
  return exit_done;
}

int complain(const std::string& text, int status) {
  write_all(STDERR_FILENO, text + "\n");
  return status;
}

void warn_of(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) complain("baton: warning: " + warning, exit_done);
}

int check(const master::Invocation& invocation, bool is_strict) {
  if (master::run_if_on_trial(invocation)) return exit_done;
  master::DiskGuard disk;
  master::Credentials credentials(disk);
  const master::LoadedConfig loaded =
      master::load_config(invocation.read_config(), disk, credentials, {});
  master::acme::check_clients(loaded.config);
  bool has_warned = false;
  for (const auto& warnings :
       {loaded.warnings, credentials.take_news().warnings,
        credentials.check_certificates(loaded.config), master::check_rule_files(loaded.config)}) {
    warn_of(warnings);
    has_warned = has_warned || !warnings.empty();
  }
  if (is_strict && has_warned)
    return complain("baton: with --strict, a warning fails the check", exit_failed);
  return print((invocation.config_path.empty() ? "the config" : invocation.config_path) +
               " is valid\n");
}

int explain_request(const CommandLine& line) {
  master::DiskGuard disk;
  master::Credentials credentials(disk);
  const master::LoadedConfig loaded = master::load_config(line.invocation.read_config(), disk,
                                                          credentials, {.may_lack_roots = true});
  warn_of(loaded.warnings);
  return print(explain(loaded, credentials.all(), line.url, line.fields));
}

int import_nginx(const std::string& file) {
  const nginx::Import result = nginx::import_file(file);
  print(result.config);
  write_all(STDERR_FILENO, result.report);
  return result.is_whole ? exit_done : exit_in_part;
}

int send_verb(const CommandLine& line) {
  const master::ControlReply reply = master::send_command(line.invocation.config_path, line.verb);
  return reply.ok ? print(reply.text + "\n") : complain("baton: " + reply.text, exit_failed);
}

int serve(const master::Invocation& invocation) try {
  master::run(invocation);
  return exit_done;
} catch (const master::Crash& error) {
  return complain(fmt::format("baton: {}", error.what()), exit_crashed);
} catch (const master::AddressInUse& error) {
  const bool takes_a_port = invocation.config_path.empty() && invocation.flags.domains.empty();
  return complain(fmt::format("baton: {}{}", error.what(), takes_a_port ? ", as with -p 8081" : ""),
                  exit_failed);
}

int run(const CommandLine& line) {
  using Task = CommandLine::Task;
  if (line.task == Task::help) return print(help_text());
  if (line.task == Task::version) return print(fmt::format("baton {}\n", version));
  if (line.task == Task::print_schema) return print(config::json_schema());
  if (line.task == Task::check) return check(line.invocation, line.is_strict);
  if (line.task == Task::explain) return explain_request(line);
  if (line.task == Task::import_nginx) return import_nginx(line.nginx_config);
  if (line.task == Task::deploy) return print(deploy::deploy(line.deploy));
  if (line.task == Task::rollback) return print(deploy::roll_back(line.deploy));
  if (line.task == Task::releases) return print(deploy::list_releases(line.deploy.target));
  if (line.task == Task::signal) return send_verb(line);
  if (line.task == Task::print_config) {
    return print(config::parse(line.invocation.read_config()).effective);
  }
  return serve(line.invocation);
}

}  // namespace
}  // namespace baton

int main(int argc, char** argv) {
  using namespace baton;
  try {
    worker::run_if_worker();
    proxy::run_if_connector();
    master::acme::run_if_order();
    return run(parse_command_line(argc, argv));
  } catch (const UsageError& error) {
    if (*error.what() != '\0') complain(fmt::format("baton: {}", error.what()), exit_usage);
    return complain("Try `baton --help`.", exit_usage);
  } catch (const config::ConfigError& error) {
    return complain(error.what(), exit_failed);
  } catch (const std::exception& error) {
    return complain(fmt::format("baton: {}", error.what()), exit_failed);
  }
}
