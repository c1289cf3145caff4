#include "server/command_line.hpp"

#include <getopt.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/fd.hpp"
#include "core/file_version.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/master/verbs.hpp"
#include "server/version.hpp"

namespace baton {
namespace {

using Task = CommandLine::Task;

enum LongOption {
  listen_option = 256,
  explain_option,
  cors_option,
  clean_urls_option,
  hidden_option,
  auth_option,
  tls_option,
  cert_option,
  import_nginx_option,
  key_option,
  domain_option,
  email_option,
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
    {"import-nginx", required_argument, nullptr, import_nginx_option},
    {"cors", no_argument, nullptr, cors_option},
    {"clean-urls", no_argument, nullptr, clean_urls_option},
    {"hidden", no_argument, nullptr, hidden_option},
    {"auth", required_argument, nullptr, auth_option},
    {"tls", no_argument, nullptr, tls_option},
    {"cert", required_argument, nullptr, cert_option},
    {"key", required_argument, nullptr, key_option},
    {"domain", required_argument, nullptr, domain_option},
    {"email", required_argument, nullptr, email_option},
    {"port", required_argument, nullptr, 'p'},
    {"quiet", no_argument, nullptr, 'q'},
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

std::string checked_port(const std::string& port) {
  if (parse_number(port).value_or(UINT64_MAX) <= UINT16_MAX) return "127.0.0.1:" + port;
  throw UsageError(fmt::format("a port is a number up to 65535, not \"{}\"", port));
}

std::string checked_address(const std::string& address) {
  if (parse_number(address)) return checked_port(address);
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

/// It is kept in the environment, so that an upgrade does not change it.
std::string made_up_password() {
  constexpr const char* variable = "BATON_MADE_UP_PASSWORD";
  ::setenv(variable, fmt::format("{:016x}", random_number()).c_str(), 0);
  const char* password = std::getenv(variable);
  return password != nullptr ? password : throw std::bad_alloc();
}

void set_login(std::string_view login, config::Flags& flags) {
  flags.password_is_made_up = !contains(login, ':');
  flags.auth_user = take_until(login, ':');
  flags.auth_password = flags.password_is_made_up ? made_up_password() : std::string(login);
  // An unset shell variable must not leave the folder open.
  if (flags.auth_user.empty() || flags.auth_password.empty()) {
    throw UsageError("--auth takes USER or USER:PASSWORD, and neither may be empty");
  }
}

void check_combination(const config::Flags& flags) {
  if (flags.certificate.empty() != flags.key.empty())
    throw UsageError("--cert and --key go together");
  if (flags.domains.empty() != flags.email.empty())
    throw UsageError("--domain and --email go together");
  if (!flags.domains.empty() && (flags.tls || !flags.listen.empty())) {
    throw UsageError(
        "--domain serves ports 80 and 443 with its own certificate; for others, use a config file");
  }
  if (flags.is_one_file && (flags.spa || flags.listing || flags.clean_urls)) {
    throw UsageError("--spa, --listing and --clean-urls are for a folder, not for one file");
  }
}

void set_task(CommandLine& line, Task task) {
  const bool is_query = task == Task::help || task == Task::version;
  if (line.task == Task::help || line.task == Task::version) return;
  if (!is_query && line.task != Task::serve && line.task != task) {
    throw UsageError("-t, -T, -s, --explain and --import-nginx do not go together");
  }
  line.task = task;
}

void apply_flag(int option, const std::string& value, config::Flags& flags) {
  if (option == 'p') flags.listen.push_back(checked_port(value));
  if (option == listen_option) flags.listen.push_back(checked_address(value));
  if (option == workers_option) flags.workers = checked_workers(value);
  if (option == user_option) flags.user = value;
  if (option == symlinks_option) flags.symlinks = checked_symlinks(value);
  if (option == spa_option) flags.spa = true;
  if (option == listing_option) flags.listing = true;
  if (option == cors_option) flags.cors = true;
  if (option == clean_urls_option) flags.clean_urls = true;
  if (option == hidden_option) flags.hidden = true;
  if (option == 'q') flags.quiet = true;
  if (option == auth_option) set_login(value, flags);
  if (option == tls_option || option == cert_option) flags.tls = true;
  if (option == cert_option) flags.certificate = value;
  if (option == key_option) flags.key = value;
  if (option == domain_option) flags.domains.push_back(value);
  if (option == email_option) flags.email = value;
}

/// `word` is the argument that getopt looked at last.
void apply_option(int option, const std::string& value, const std::string& word,
                  CommandLine& line) {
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
  if (option == import_nginx_option) set_task(line, Task::import_nginx);
  if (option == import_nginx_option) line.nginx_config = value;
  if (option == 'H') line.fields.push_back(value);
  apply_flag(option, value, line.invocation.flags);
}

void choose_config(CommandLine& line) {
  master::Invocation& invocation = line.invocation;
  const bool has_flags = invocation.flags != config::Flags{};
  if (line.task == Task::import_nginx && (has_flags || !invocation.config_path.empty())) {
    throw UsageError("--import-nginx takes one file and no other option; it prints to stdout");
  }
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
  for (int option = 0; (option = ::getopt_long(argc, argv, ":c:s:H:p:qtTvh", long_options.data(),
                                               nullptr)) != -1;) {
    apply_option(option, optarg != nullptr ? optarg : "", argv[optind - 1], line);
  }
  if (argc - optind > 1) throw UsageError("baton serves one folder; use a config file for more");
  if (optind < argc) line.invocation.flags.folder = checked_folder(argv[optind]);
  if (!line.fields.empty() && line.url.empty()) throw UsageError("-H goes with --explain");
  std::error_code is_reported_later;
  config::Flags& flags = line.invocation.flags;
  flags.is_one_file = std::filesystem::is_regular_file(flags.folder, is_reported_later);
  check_combination(flags);
  choose_config(line);
  return line;
}

std::string help_text() {
  return fmt::format(R"(Usage: baton [DIR|FILE] [OPTION]...   serve DIR (default .), or one file
       baton -c FILE [-t|-T|-s VERB]  use a config file

  -p, --port PORT the port on 127.0.0.1
  --listen ADDR   127.0.0.1:8080 (default), [::1]:8080, :8080 (every address)
                  or unix:PATH; may be repeated
  --workers N     worker processes (default: one per CPU)
  --user NAME     the workers' user when started as root (default: nobody)
  --spa           answer page navigations to missing paths with index.html
  --listing       list folders that have no index.html
  --symlinks any  follow links that lead out of DIR
  --clean-urls    serve /about from about.html
  --hidden        serve names that start with a dot
  --cors          let pages from any origin read the files
  --auth USER[:PASSWORD]
                  ask for this login; without a password, one is made up
  -q, --quiet     log only warnings and errors

  --tls           HTTPS with a self-signed certificate (default port: 8443)
  --cert FILE --key FILE
                  HTTPS with this certificate
  --domain NAME --email ADDRESS
                  ports 80 and 443, with a certificate from Let's Encrypt,
                  whose terms you accept; --domain may be repeated

  -c FILE         the config file; -t, -T and -s default to {}
  -t              check the config and exit
  -T              print the effective config and exit
  -s VERB         reload, reopen, upgrade, quit, stop or status
  --explain URL   say how a request would be answered, and why
  -H 'NAME: TEXT' a header for that request; may be repeated
  --import-nginx FILE
                  print a config that answers as this one of nginx's does
  -v, --version   print the version
  -h, --help      print this help
)",
                     installed_config);
}

}  // namespace baton
