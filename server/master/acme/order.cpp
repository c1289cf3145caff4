#include "server/master/acme/order.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "core/fd.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/master/acme/secret_argument.hpp"

namespace baton::master::acme {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_size = 1024 * 1024;
// Some DNS providers take many minutes to publish a record.
constexpr std::chrono::seconds time_limit = 30min;
constexpr const char* interruption = "lego was stopped before it was done";

/// What to fix, by what lego's output says. The error types are those of RFC 8555 §6.7.
constexpr auto advice = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"failed to run command", "install lego, the ACME client"},
    {"certificate signed by unknown authority", "name the CA's own root in ca_file"},
    {"get directory", "the CA cannot be reached; check `directory` and the network"},
    {"External Account Binding", "this CA needs eab_id and eab_key_file"},
    {"error:dns", "give the name a DNS record that leads to this machine"},
    {"error:connection", "the CA cannot reach port 80 of the name; check DNS and the firewall"},
    {"error:unauthorized", "another server answers on port 80 of the name; check DNS"},
    {"error:rateLimited", "the CA's rate limit is reached, so there is only waiting"},
    {"error:caa", "the name's CAA record does not allow this CA"},
    {"error:rejectedIdentifier", "the CA does not issue for this name; check `hosts`"},
});

/// The last thing that lego said, on one line, after advice if there is some.
std::string explain(std::string_view log) {
  constexpr std::size_t max_size = 500;
  const std::size_t last_note = log.rfind(" [INFO] ");
  if (last_note != std::string_view::npos) {
    log.remove_prefix(std::min(log.find('\n', last_note), log.size()));
  }
  std::string cause(log.substr(log.size() - std::min(log.size(), max_size)));
  std::replace_if(cause.begin(), cause.end(), is_control, ' ');
  cause = trim(cause).empty() ? interruption : std::string(trim(cause));
  for (const auto& [sign, words] : advice) {
    if (log.find(sign) != std::string_view::npos) return fmt::format("{} ({})", words, cause);
  }
  return cause;
}

std::vector<std::string> command_for(const config::Acme& settings,
                                     const std::vector<std::string>& hosts) {
  std::vector<std::string> words{"lego",
                                 "--accept-tos",
                                 "--path=.",
                                 "--key-type=ec256",
                                 "--email=" + settings.email,
                                 "--server=" + settings.directory};
  for (const std::string& host : hosts) words.push_back("--domains=" + host);
  if (!settings.eab_id.empty()) words.insert(words.end(), {"--eab", "--kid=" + settings.eab_id});
  const auto is_wildcard = [](const std::string& host) { return host.starts_with('*'); };
  if (std::any_of(hosts.begin(), hosts.end(), is_wildcard)) {
    words.push_back("--dns=" + settings.dns);
    for (const std::string& resolver : settings.dns_resolvers) {
      words.push_back("--dns.resolvers=" + resolver);
    }
    // Those resolvers stand in for the zone's own servers, which may be out of reach.
    if (!settings.dns_resolvers.empty()) words.emplace_back("--dns.disable-cp");
  } else {
    // The workers work out each answer by themselves, so nobody reads what lego puts here.
    words.insert(words.end(), {"--http", "--http.webroot=."});
  }
  words.emplace_back("run");
  return words;
}

/// Nothing else of the master's environment is lego's business.
std::vector<std::string> environment_for(const config::Acme& settings) {
  std::vector<std::string> variables;
  if (!settings.ca_file.empty()) variables.emplace_back("LEGO_CA_CERTIFICATES=ca.pem");
  const std::string text =
      settings.dns_env_file.empty() ? "" : read_file(settings.dns_env_file, max_file_size);
  for (std::string_view rest = without_bom(text); !rest.empty();) {
    std::string_view value = trim(take_line(rest));
    if (value.empty() || value.starts_with('#')) continue;
    if (!contains(value, '=')) {
      throw std::runtime_error(settings.dns_env_file + " has a line that is not NAME=value");
    }
    const std::string_view name = trim(take_until(value, '='));
    value = trim(value);
    if (value.size() >= 2 && contains("\"'", value.front()) && value.back() == value.front()) {
      value = value.substr(1, value.size() - 2);
    }
    variables.push_back(fmt::format("{}={}", name, value));
  }
  for (const char* name : {"PATH", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"}) {
    if (const char* value = std::getenv(name))
      variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

void write_new(const std::string& path, std::string_view content) {
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), content)) throw_errno("cannot write " + path);
}

/// Where lego looks for an account, below its home. If it finds only a key there, it registers that
/// key, and a CA that knows it already gives back the same account (RFC 8555 §7.3.1).
std::string account_folder(const config::Acme& settings) {
  std::string_view url = settings.directory;
  url.remove_prefix(url.find("//") + 2);
  std::string server(take_until(url, '/'));
  std::replace(server.begin(), server.end(), ':', '_');
  return fmt::format("accounts/{}/{}", server, settings.email);
}

std::string read_eab_key(const config::Acme& settings) {
  if (settings.eab_id.empty()) return {};
  const std::string text = read_file(settings.eab_key_file, max_file_size);
  std::string_view lines = without_bom(text);
  return std::string(trim(take_line(lines)));
}

void leave_master(int log) {
  ::setsid();
  ::dup2(log, STDOUT_FILENO);
  ::dup2(log, STDERR_FILENO);
  close_descriptors_except({});
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

void Order::furnish_home(const config::Acme& settings, const std::optional<User>& user,
                         const std::string& account_key) const {
  const std::string keys = fmt::format("{}/{}/keys", home(), account_folder(settings));
  fs::create_directories(keys);
  write_new(fmt::format("{}/{}.key", keys, settings.email), account_key);
  if (!settings.ca_file.empty()) {
    write_new(home() + "/ca.pem", read_file(settings.ca_file, max_file_size));
  }
  if (!user) return;
  const auto give = [&](const fs::path& path) {
    checked(::lchown(path.c_str(), user->uid, user->gid), "cannot give lego " + path.string());
  };
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(home())) give(entry);
  give(home());
}

/// It reads the secrets and enters its home while it still may, since they are closed to `user`.
void Order::become_lego(const config::Acme& settings, const std::optional<User>& user,
                        const std::string& account_key_path,
                        const std::vector<std::string>& hosts) const {
  const std::string account_key = read_file(account_key_path, max_file_size);
  const std::string eab_key = read_eab_key(settings);
  std::vector<std::string> variables = environment_for(settings);
  std::vector<std::string> command = command_for(settings, hosts);
  furnish_home(settings, user, account_key);
  checked(::chdir(home().c_str()), "cannot enter " + home());
  if (user) become(*user);
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  drop_capabilities();
  if (!settings.eab_id.empty()) {
    run_with_secret_argument(std::move(command), std::move(variables), "--hmac=" + eab_key,
                             time_limit);
  }
  command.insert(command.begin(), {"timeout", "--signal=KILL", std::to_string(time_limit.count())});
  ::execvpe(command[0].c_str(), pointers_to(command).data(), pointers_to(variables).data());
  throw_errno("cannot run timeout");
}

void Order::start(const config::Acme& settings, const std::optional<User>& user,
                  const std::string& account_key_path, const std::vector<std::string>& hosts) {
  fs::create_directories(folder_);
  const std::string path = folder_ + "/log";
  const UniqueFd log(checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                             "cannot write " + path));
  checked(::flock(log.get(), LOCK_EX | LOCK_NB), "cannot lock " + path);
  pid_ = checked(::fork(), "cannot start lego");
  if (pid_ != 0) return;
  try {
    leave_master(log.get());
    become_lego(settings, user, account_key_path, hosts);
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, error.what());
  }
  ::_exit(127);
}

bool Order::exists() const {
  return ::access(folder_.c_str(), F_OK) == 0;
}

bool Order::is_running() const {
  const UniqueFd log(::open((folder_ + "/log").c_str(), O_RDONLY | O_CLOEXEC));
  return log && ::flock(log.get(), LOCK_SH | LOCK_NB) != 0;
}

/// The path of a plain file whose name has this ending, or empty.
std::string Order::find_in_home(std::string_view ending) const {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(home(), error), end; entry != end;
       entry.increment(error)) {
    std::string path = entry->path().string();
    if (path.ends_with(ending) && !path.ends_with(".issuer.crt") &&
        fs::is_regular_file(entry->symlink_status(error))) {
      return path;
    }
  }
  return {};
}

bool Order::has_account() const {
  return !find_in_home("/account.json").empty();
}

Order::Outcome Order::outcome() const try {
  const std::string chain = find_in_home(".crt");
  if (chain.empty()) {
    const std::string error = explain(read_file(folder_ + "/log", max_file_size));
    return {.error = error, .was_interrupted = error == interruption};
  }
  const std::string key = find_in_home(fs::path(chain).replace_extension(".key").string());
  return {read_file(chain, max_file_size) + read_file(key, max_file_size)};
} catch (const std::runtime_error& error) {
  return {.error = error.what()};
}

void Order::stop() const {
  if (pid_ > 0 && is_running()) ::kill(-pid_, SIGKILL);
}

void Order::remove() const {
  std::error_code tried_again_later;
  fs::remove_all(folder_, tried_again_later);
}

}  // namespace baton::master::acme
