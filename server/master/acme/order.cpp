#include "server/master/acme/order.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "config/acme.hpp"
#include "core/escape.hpp"
#include "core/fd.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"
#include "server/ipc/exec.hpp"

namespace baton::master::acme {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_size = 1024 * 1024;
constexpr const char* interruption = "the ACME client was stopped before it was done";

/// What to fix, by what the client says. The error types are those of RFC 8555 §6.7.
constexpr auto advice = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"failed to run command", "install the ACME clients, uacme and lego"},
    {"unrecognized DNS provider", "this lego lacks the provider; `baton -t` says what to do"},
    {"SSL peer certificate", "name the CA's own root in ca_file"},
    {"certificate signed by unknown authority", "name the CA's own root in ca_file"},
    {"get directory", "the CA cannot be reached; check `directory` and the network"},
    {"curl_get: GET", "the CA cannot be reached; check `directory` and the network"},
    {"requires external", "this CA needs eab_id and eab_key_file"},
    {"error:externalAccountRequired", "this CA needs eab_id and eab_key_file"},
    {"External Account Binding", "this CA needs eab_id and eab_key_file"},
    {"TXT record", "the CA does not see the DNS provider's record; check `dns` and dns_resolvers"},
    {"error:dns", "give the name a DNS record that leads to this machine"},
    {"error:connection", "the CA cannot reach port 80 of the name; check DNS and the firewall"},
    {"error:unauthorized", "another server answers on port 80 of the name; check DNS"},
    {"error:rateLimited", "the CA's rate limit is reached, so there is only waiting"},
    {"error:caa", "the name's CAA record does not allow this CA"},
    {"error:rejectedIdentifier", "the CA does not issue for this name; check `hosts`"},
});

/// The last thing that the client said, on one line, after advice if there is some.
std::string explain(std::string_view log) {
  constexpr std::size_t max_size = 500;
  const std::size_t last_note = log.rfind(" [INFO] ");
  if (last_note != std::string_view::npos) {
    log.remove_prefix(std::min(log.find('\n', last_note), log.size()));
  }
  std::string cause(log.substr(log.size() - std::min(log.size(), max_size)));
  std::replace_if(cause.begin(), cause.end(), is_control, ' ');
  // A CA may say anything, and a cut may fall within a character.
  cause = trim(cause).empty() ? interruption : printable(trim(cause), SIZE_MAX);
  for (const auto& [sign, words] : advice) {
    if (log.find(sign) != std::string_view::npos) return fmt::format("{} ({})", words, cause);
  }
  return cause;
}

/// Let's Encrypt ends the text of a limit with "retry after 2026-01-02 15:04:05 UTC", or with the
/// same as in RFC 3339. lego passes on nothing else of the reply.
std::time_t retry_time_in(const std::string& log) {
  const std::size_t start = lower_case(log).rfind("retry after ");
  for (const char* format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"}) {
    std::tm parts{};
    if (start != log.npos && ::strptime(&log[start + 12], format, &parts) != nullptr) {
      return ::timegm(&parts);
    }
  }
  return 0;
}

/// It runs our binary afresh, so that it has none of the master's memory or keys.
[[noreturn]] void exec_order(const Job& job, int log) {
  ::setsid();
  ::dup2(log, STDOUT_FILENO);
  ::dup2(log, STDERR_FILENO);
  close_descriptors_except({});
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const UniqueFd state = memory_file(Record::of(job).bytes());
  ipc::exec_self({program_invocation_name, "(order)", job.host}, job_variable, state.get());
}

}  // namespace

void Order::start(Job job) {
  job.home = home();
  job.host = config::bare(job.host);
  fs::create_directories(folder_);
  const std::string path = log_path();
  const UniqueFd log(checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                             "cannot write " + path));
  checked(::flock(log.get(), LOCK_EX | LOCK_NB), "cannot lock " + path);
  pid_ = checked(::fork(), "cannot start an order");
  if (pid_ != 0) return;
  try {
    exec_order(job, log.get());
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, error.what());
  }
  ::_exit(127);
}

bool Order::exists() const {
  return ::access(folder_.c_str(), F_OK) == 0;
}

bool Order::is_running() const {
  const UniqueFd log(::open(log_path().c_str(), O_RDONLY | O_CLOEXEC));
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

bool Order::has_account() const try {
  return read_file(log_path(), max_file_size).find(account_accepted) != std::string::npos;
} catch (const std::runtime_error&) {
  return false;
}

Order::Outcome Order::outcome() const try {
  const std::string chain = find_in_home(".crt");
  if (!chain.empty()) {
    const std::string key = find_in_home(fs::path(chain).replace_extension(".key").string());
    return {.chain_and_key = read_file(chain, max_file_size) + read_file(key, max_file_size),
            .placed_order = true};
  }
  const std::string log = read_file(log_path(), max_file_size);
  const std::string error = explain(log);
  // One that was cut off, as by a restart of the machine, has failed no validation.
  return {.error = error,
          .placed_order = has_account() && error != interruption,
          .retry_after = retry_time_in(log)};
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
