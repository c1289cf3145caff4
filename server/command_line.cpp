#include "server/command_line.hpp"

#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <span>

#include "config/values.hpp"
#include "core/fd.hpp"
#include "core/file_version.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/master/verbs.hpp"
#include "server/version.hpp"

namespace baton {
namespace {

using Task = CommandLine::Task;

bool is_verb(const std::string& word) {
  return std::count(master::verbs::for_users.begin(), master::verbs::for_users.end(), word) > 0;
}

bool exists(const std::string& path) {
  return FileVersion::of(path) != FileVersion();
}

std::string checked_symlinks(const std::string& value) {
  if (value == "inside" || value == "any") return value;
  throw UsageError(fmt::format("--symlinks takes inside or any, not \"{}\"", value));
}

std::string checked_folder(const std::string& folder) {
  // An unset shell variable must not publish the working folder.
  if (folder.empty()) throw UsageError("the folder's name is empty");
  if (is_verb(folder) && !exists(folder)) {
    throw UsageError(fmt::format("there is no folder \"{0}\"; did you mean -s {0}?", folder));
  }
  return folder;
}

std::string checked_verb(const std::string& verb) {
  if (is_verb(verb)) return verb;
  throw UsageError(fmt::format(
      "-s takes reload, reopen, renew, upgrade, quit, stop or status, not \"{}\"", verb));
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

deploy::Marking checked_marking(const std::string& glob, bool is_immutable) try {
  const config::Glob is_valid(glob);
  return {glob, is_immutable};
} catch (const std::invalid_argument& error) {
  throw UsageError(fmt::format("{}: {}; put it in quotes", glob, error.what()));
}

std::size_t checked_keep(const std::string& text) {
  if (const std::uint64_t count = parse_number(text).value_or(0); count >= 1) return count;
  throw UsageError(fmt::format("--keep takes a number from 1 up, not \"{}\"", text));
}

Duration checked_keep_assets(const std::string& text) try {
  config::Node node = config::string_node(text);
  return config::duration_from("0s")(node);
} catch (const std::invalid_argument& error) {
  throw UsageError(fmt::format("--keep-assets {}: {}", text, error.what()));
}

/// The password is kept in the environment, so that an upgrade does not change it.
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

void add_proxy(std::string_view pair, config::Flags& flags) {
  const std::string_view path = take_until(pair, '=');
  if (!path.starts_with('/') || pair.empty()) {
    throw UsageError("--proxy takes PATH=BACKEND, as in /api=http://127.0.0.1:3000");
  }
  flags.proxies.emplace_back(path.substr(0, path.find_last_not_of("/*") + 1), pair);
  // A later route wins, so each path comes after those above it.
  std::ranges::sort(flags.proxies);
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
  if (flags.http3 && !flags.tls && flags.domains.empty())
    throw UsageError("--http3 needs --tls, --cert or --domain");
  if (flags.is_one_file && (flags.spa || flags.listing || flags.clean_urls || flags.rule_files)) {
    throw UsageError(
        "--spa, --listing, --clean-urls and --rule-files are for a folder, not for one file");
  }
}

void set_task(CommandLine& line, Task task) {
  const bool is_query = task == Task::help || task == Task::version;
  if (line.task == Task::help || line.task == Task::version) return;
  if (!is_query && line.task != Task::serve && line.task != task) {
    throw UsageError(
        "-t, -T, -s, --schema, --explain, --import-nginx, --deploy, --rollback and --releases do "
        "not go together");
  }
  line.task = task;
}

struct Option {
  using Text = const std::string&;

  char letter;       // 0 if it has only a name.
  const char* name;  // Null if it has only a letter.
  bool takes_value;
  std::function<void(Text value)> apply;
};

std::vector<Option> options_for(CommandLine& line) {
  using Text = Option::Text;
  config::Flags& flags = line.invocation.flags;
  deploy::Options& deploy = line.deploy;
  const auto turn_on = [](bool& flag) { return [&flag](Text) { flag = true; }; };
  const auto store = [](std::string& place) { return [&place](Text value) { place = value; }; };
  const auto task = [&](Task chosen, std::string* place = nullptr) {
    return [&line, chosen, place](Text value) {
      set_task(line, chosen);
      if (place != nullptr) *place = chosen == Task::signal ? checked_verb(value) : value;
    };
  };
  return {
      {'p', "port", true, [&](Text port) { flags.listen.push_back(checked_port(port)); }},
      {0, "listen", true, [&](Text address) { flags.listen.push_back(checked_address(address)); }},
      {0, "workers", true, [&](Text count) { flags.workers = checked_workers(count); }},
      {0, "user", true, store(flags.user)},
      {0, "spa", false, turn_on(flags.spa)},
      {0, "listing", false, turn_on(flags.listing)},
      {0, "symlinks", true, [&](Text word) { flags.symlinks = checked_symlinks(word); }},
      {0, "clean-urls", false, turn_on(flags.clean_urls)},
      {0, "rule-files", false, turn_on(flags.rule_files)},
      {0, "proxy", true, [&](Text pair) { add_proxy(pair, flags); }},
      {0, "hidden", false, turn_on(flags.hidden)},
      {0, "cors", false, turn_on(flags.cors)},
      {0, "auth", true, [&](Text login) { set_login(login, flags); }},
      {'q', "quiet", false, turn_on(flags.quiet)},
      {0, "tls", false, turn_on(flags.tls)},
      {0, "http3", false, turn_on(flags.http3)},
      {0, "cert", true, store(flags.certificate)},
      {0, "key", true, store(flags.key)},
      {0, "domain", true, [&](Text name) { flags.domains.push_back(name); }},
      {0, "email", true, store(flags.email)},
      {'c', nullptr, true, store(line.invocation.config_path)},
      {'t', nullptr, false, task(Task::check)},
      {0, "strict", false, turn_on(line.is_strict)},
      {'T', nullptr, false, task(Task::print_config)},
      {0, "schema", false, task(Task::print_schema)},
      {'s', nullptr, true, task(Task::signal, &line.verb)},
      {0, "explain", true, task(Task::explain, &line.url)},
      {'H', nullptr, true, [&](Text field) { line.fields.push_back(field); }},
      {0, "import-nginx", true, task(Task::import_nginx, &line.nginx_config)},
      {0, "deploy", true, task(Task::deploy, &deploy.source)},
      {0, "rollback", true, task(Task::rollback, &deploy.target)},
      {0, "releases", true, task(Task::releases, &deploy.target)},
      {0, "immutable", true,
       [&](Text glob) { deploy.markings.push_back(checked_marking(glob, true)); }},
      {0, "mutable", true,
       [&](Text glob) { deploy.markings.push_back(checked_marking(glob, false)); }},
      {0, "keep", true, [&](Text count) { deploy.keep = checked_keep(count); }},
      {0, "keep-assets", true, [&](Text time) { deploy.keep_assets = checked_keep_assets(time); }},
      {'v', "version", false, task(Task::version)},
      {'h', "help", false, task(Task::help)},
  };
}

void apply_options(int argc, char** argv, const std::vector<Option>& options) {
  std::string letters;
  std::vector<option> names;
  std::map<int, const Option*> by_result;
  for (const Option& each : options) {
    const int result = each.letter != 0 ? each.letter : 256 + static_cast<int>(by_result.size());
    by_result[result] = &each;
    if (each.letter != 0) letters.append(1, each.letter).append(each.takes_value ? ":" : "");
    if (each.name != nullptr) names.push_back({each.name, each.takes_value, nullptr, result});
  }
  names.emplace_back();
  for (int result = 0;
       (result = ::getopt_long(argc, argv, letters.c_str(), names.data(), nullptr)) != -1;) {
    if (result == '?') throw UsageError("");  // getopt has printed what is wrong.
    // An unset shell variable must not pass for an option that was left out.
    if (optarg != nullptr && *optarg == '\0') throw UsageError("an option has an empty value");
    by_result.at(result)->apply(optarg != nullptr ? optarg : "");
  }
}

/// `words` are the arguments that are not options.
void take_words(std::span<char*> words, CommandLine& line) {
  if (line.task == Task::serve && !words.empty() && words[0] == std::string("help") &&
      !exists("help")) {
    return set_task(line, Task::help);
  }
  if (line.task == Task::deploy) {
    if (words.size() != 1 || *words[0] == '\0') {
      throw UsageError("--deploy takes a SOURCE and a TARGET; put each glob in quotes");
    }
    line.deploy.target = words[0];
    return;
  }
  if (words.size() > 1) throw UsageError("baton serves one folder; use a config file for more");
  if (!words.empty()) line.invocation.flags.folder = checked_folder(words[0]);
}

void check_deploy_options(const CommandLine& line) {
  const deploy::Options& options = line.deploy;
  if (line.task == Task::help || line.task == Task::version) return;
  if (line.task != Task::deploy && (options.keep || !options.markings.empty())) {
    throw UsageError("--immutable, --mutable and --keep go with --deploy");
  }
  if (line.task != Task::deploy && line.task != Task::rollback && options.keep_assets) {
    throw UsageError("--keep-assets goes with --deploy or --rollback");
  }
  const master::Invocation& invocation = line.invocation;
  if (!options.target.empty() &&
      (invocation.flags != config::Flags{} || !invocation.config_path.empty())) {
    throw UsageError(
        "--deploy, --rollback and --releases take one TARGET, and no config or option for serving");
  }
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
  line.invocation.binary = config::absolute_path(own_binary());
  apply_options(argc, argv, options_for(line));
  take_words({argv + optind, argv + argc}, line);
  check_deploy_options(line);
  if (!line.fields.empty() && line.url.empty()) throw UsageError("-H goes with --explain");
  if (line.is_strict && line.task != Task::check) throw UsageError("--strict goes with -t");
  std::error_code is_reported_later;
  config::Flags& flags = line.invocation.flags;
  flags.tls = flags.tls || !flags.certificate.empty();
  flags.is_one_file = std::filesystem::is_regular_file(flags.folder, is_reported_later);
  check_combination(flags);
  choose_config(line);
  return line;
}

std::string help_text() {
  return fmt::format(R"(Usage: baton [DIR|FILE] [OPTION]...   serve DIR (default .), or one file
       baton -c FILE [-t|-T|-s VERB]  use a config file
       baton --deploy SOURCE TARGET   publish a build at a site's root

Examples:
  baton public                        serve a folder at http://127.0.0.1:8080/
  baton dist --spa --proxy /api=http://127.0.0.1:3000
                                      serve an app, and forward its API
  sudo baton --domain example.com --email me@example.com public
                                      serve the world over HTTPS
  baton -c baton.toml -s reload       apply an edit to the config
  baton -c baton.toml --explain /a    find out why /a gets its answer

Options:
  -p, --port PORT the port on 127.0.0.1
  --listen ADDR   127.0.0.1:8080 (default), [::1]:8080, :8080 (every address)
                  or unix:PATH; may be repeated
  --workers N     worker processes (default: one per CPU)
  --user NAME     the workers' user when started as root (default: nobody)
  --spa           answer page navigations to missing paths with index.html
  --listing       list folders that have no index.html
  --symlinks any  follow links that lead out of DIR
  --clean-urls    serve /about from about.html
  --rule-files    obey _redirects and _headers, as Netlify and Cloudflare do
  --proxy PATH=BACKEND
                  forward a path, as in /api=http://127.0.0.1:3000
  --hidden        serve names that start with a dot
  --cors          let pages from any origin read the files
  --auth USER[:PASSWORD]
                  ask for this login; without a password, one is made up
  -q, --quiet     log only warnings and errors

  --tls           HTTPS with a self-signed certificate (default port: 8443)
  --http3         HTTP/3 as well, on the same port over UDP
  --cert FILE --key FILE
                  HTTPS with this certificate
  --domain NAME --email ADDRESS
                  ports 80 and 443, with a certificate from Let's Encrypt,
                  whose terms you accept; --domain may be repeated

  -c FILE         the config file; -t, -T, -s and --explain default to
                  {}
  -t              check the config and exit
  --strict        with -t: a warning fails the check too
  -T              print the effective config and exit
  --schema        print a JSON Schema of the config, for editors
  -s VERB         reload, reopen, renew, upgrade, quit, stop or status
  --explain URL   say how a request would be answered, and why
  -H 'NAME: TEXT' a header for that request; may be repeated
  --import-nginx FILE
                  print a config that answers as this one of nginx's does

  --deploy SOURCE TARGET
                  make a folder, or a tar (- for stdin), the live release
  --immutable GLOB, --mutable GLOB
                  paths whose content never changes, or may; remembered
  --keep N        releases to keep (default: 5); remembered
  --keep-assets DURATION
                  how long replaced immutable files are served (default: 7d);
                  remembered
  --rollback TARGET
                  go back to the release before
  --releases TARGET
                  list the releases

  -v, --version   print the version
  -h, --help      print this help

The manual starts at README.md, in {} or in baton's source.
)",
                     installed_config, installed_manual);
}

}  // namespace baton
