#include "server/command_line.hpp"

#include <getopt.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>

#include "core/file_version.hpp"
#include "core/text.hpp"
#include "server/master/verbs.hpp"
#include "server/version.hpp"

namespace baton {
namespace {

using Task = CommandLine::Task;

enum LongOption {
  listen_option = 256,
  explain_option,
  workers_option,
  user_option,
  symlinks_option,
  spa_option,
  listing_option
};

constexpr auto long_options = std::to_array<option>({
    {"listen", required_argument, nullptr, listen_option},
    {"workers", required_argument, nullptr, workers_option},
    {"user", required_argument, nullptr, user_option},
    {"symlinks", required_argument, nullptr, symlinks_option},
    {"spa", no_argument, nullptr, spa_option},
    {"listing", no_argument, nullptr, listing_option},
    {"explain", required_argument, nullptr, explain_option},
    {"version", no_argument, nullptr, 'v'},
    {"help", no_argument, nullptr, 'h'},
    {},
});

bool is_verb(const std::string& word) {
  return std::count(master::verbs::for_users.begin(), master::verbs::for_users.end(), word) > 0;
}

std::string checked_symlinks(const std::string& value) {
  if (value == "inside" || value == "any") return value;
  throw UsageError(fmt::format("--symlinks takes inside or any, not \"{}\"", value));
}

std::string checked_folder(const std::string& folder) {
  // An unset shell variable must not publish the working folder.
  if (folder.empty()) throw UsageError("the folder's name is empty");
  if (is_verb(folder) && FileVersion::of(folder) == FileVersion()) {
    throw UsageError(fmt::format("there is no folder \"{0}\"; did you mean -s {0}?", folder));
  }
  return folder;
}

std::string checked_verb(const std::string& verb) {
  if (is_verb(verb)) return verb;
  throw UsageError(
      fmt::format("-s takes reload, reopen, upgrade, quit, stop or status, not \"{}\"", verb));
}

std::string checked_address(const std::string& address) {
  try {
    resolve_address(address);
  } catch (const std::invalid_argument& error) {
    throw UsageError(fmt::format("--listen {}: {}", address, error.what()));
  }
  return address;
}

std::string checked_workers(const std::string& text) {
  const std::uint64_t count = parse_number(text).value_or(0);
  if (text == "auto" || (count >= 1 && count <= config::max_workers)) return text;
  throw UsageError(fmt::format("--workers takes auto or a number from 1 to {}, not \"{}\"",
                               config::max_workers, text));
}

void set_task(CommandLine& line, Task task) {
  const bool is_query = task == Task::help || task == Task::version;
  if (line.task == Task::help || line.task == Task::version) return;
  if (!is_query && line.task != Task::serve && line.task != task) {
    throw UsageError("-t, -T, -s and --explain do not go together");
  }
  line.task = task;
}

/// `word` is the argument that getopt looked at last.
void apply_option(int option, const std::string& value, const std::string& word,
                  CommandLine& line) {
  config::Flags& flags = line.invocation.flags;
  if (option == '?') {
    if (optopt != 0 && word.starts_with("--") && contains(word, '=')) {
      throw UsageError(word.substr(0, word.find('=')) + " takes no value");
    }
    const bool is_short = optopt != 0 && !word.starts_with("--");
    throw UsageError("unknown option " +
                     (is_short ? fmt::format("-{}", static_cast<char>(optopt)) : word));
  }
  if (option == ':' || (optarg != nullptr && value.empty())) {
    throw UsageError(word.empty() ? "an option has an empty value" : word + " needs a value");
  }
  if (option == 'c') line.invocation.config_path = value;
  if (option == 't') set_task(line, Task::check);
  if (option == 'T') set_task(line, Task::print_config);
  if (option == 'v') set_task(line, Task::version);
  if (option == 'h') set_task(line, Task::help);
  if (option == 's') set_task(line, Task::signal);
  if (option == 's') line.verb = checked_verb(value);
  if (option == explain_option) set_task(line, Task::explain);
  if (option == explain_option) line.url = value;
  if (option == 'H') line.fields.push_back(value);
  if (option == listen_option) flags.listen.push_back(checked_address(value));
  if (option == workers_option) flags.workers = checked_workers(value);
  if (option == user_option) flags.user = value;
  if (option == symlinks_option) flags.symlinks = checked_symlinks(value);
  if (option == spa_option) flags.spa = true;
  if (option == listing_option) flags.listing = true;
}

void choose_config(CommandLine& line) {
  master::Invocation& invocation = line.invocation;
  const bool has_flags = invocation.flags != config::Flags{};
  if (has_flags && !invocation.config_path.empty()) {
    throw UsageError("with -c, the folder and all other settings come from the config file");
  }
  if (has_flags && line.task == Task::signal) {
    throw UsageError("-s finds a server by its config file; signal one that has none by its PID");
  }
  if (!has_flags && invocation.config_path.empty() && line.task != Task::serve) {
    invocation.config_path = installed_config;
  }
}

}  // namespace

CommandLine parse_command_line(int argc, char** argv) {
  CommandLine line;
  line.invocation.arguments.assign(argv, argv + argc);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): this is how the kernel passes it.
  line.invocation.binary = config::absolute_path(reinterpret_cast<char*>(::getauxval(AT_EXECFN)));
  for (int option = 0;
       (option = ::getopt_long(argc, argv, ":c:s:H:tTvh", long_options.data(), nullptr)) != -1;) {
    apply_option(option, optarg != nullptr ? optarg : "", argv[optind - 1], line);
  }
  if (argc - optind > 1) throw UsageError("baton serves one folder; use a config file for more");
  if (optind < argc) line.invocation.flags.folder = checked_folder(argv[optind]);
  if (!line.fields.empty() && line.url.empty()) throw UsageError("-H goes with --explain");
  choose_config(line);
  return line;
}

std::string help_text() {
  return fmt::format(R"(Usage: baton [DIR] [OPTION]...        serve DIR (default .)
       baton -c FILE [-t|-T|-s VERB]  use a config file

  --listen ADDR   127.0.0.1:8080 (default), [::1]:8080, :8080 (every address)
                  or unix:PATH; may be repeated
  --workers N     worker processes (default: one per CPU)
  --user NAME     the workers' user when started as root (default: nobody)
  --spa           answer page navigations to missing paths with index.html
  --listing       list folders that have no index.html
  --symlinks any  follow links that lead out of DIR

  -c FILE         the config file; -t, -T and -s default to {}
  -t              check the config and exit
  -T              print the effective config and exit
  -s VERB         reload, reopen, upgrade, quit, stop or status
  --explain URL   say how a request would be answered, and why
  -H 'NAME: TEXT' a header for that request; may be repeated
  -v, --version   print the version
  -h, --help      print this help
)",
                     installed_config);
}

}  // namespace baton
