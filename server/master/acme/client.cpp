#include "server/master/acme/client.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "core/text.hpp"
#include "server/http/date.hpp"
#include "server/ipc/exec.hpp"
#include "server/master/acme/process.hpp"
#include "server/master/acme/propagation.hpp"

namespace baton::master::acme {
namespace {

constexpr std::size_t max_setting_size = 1024 * 1024;
// Some DNS providers take many minutes to publish a record.
constexpr std::chrono::seconds order_time_limit = 30min;
constexpr const char* lego_4_needed =
    "install Debian's package lego, or a release 4 from https://github.com/go-acme/lego/releases";

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string output_of(std::vector<std::string> words) {
  return Process({std::move(words)}).finish();
}

/// Nothing else of the master's environment is a client's business.
std::vector<std::string> environment_for(const config::Acme& settings) {
  std::vector<std::string> variables;
  if (!settings.ca_file.empty()) variables = {"LEGO_CA_CERTIFICATES=ca.pem", "UACME_CAINFO=ca.pem"};
  const std::string text =
      settings.dns_env_file.empty() ? "" : read_file(settings.dns_env_file, max_setting_size);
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

std::string read_eab_key(const config::Acme& settings) {
  if (settings.eab_id.empty()) return {};
  const std::string text = read_file(settings.eab_key_file, max_setting_size);
  std::string_view lines = without_bom(text);
  return std::string(trim(take_line(lines)));
}

void write_new(const std::filesystem::path& path, std::string_view content) {
  std::filesystem::create_directories(path.parent_path());
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), content)) throw_errno("cannot write " + path.string());
}

/// Before release 1.7.6, uacme trusts only the system's roots.
bool uacme_takes_ca_file() {
  const std::string output = output_of({"uacme", "--version"});
  return ::strverscmp(output.c_str(), "uacme: version 1.7.6") >= 0;
}

/// Makes `ca.pem` the system's roots for this process and its children, if it is privileged enough.
bool replace_system_roots() {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0 &&
         ::mount("ca.pem", "/etc/ssl/certs/ca-certificates.crt", nullptr, MS_BIND, nullptr) == 0;
}

/// Release 5 has other flags, and will not register an account key that it is given.
void check_lego() {
  if (mentions(output_of({"lego", "run", "--help"}), "--domains")) {
    throw std::runtime_error(
        fmt::format("baton works with lego 4, and this is a later one; {}", lego_4_needed));
  }
}

/// Debian's lego lists providers that it was built without, and would say so only after it has
/// reached the CA. But a Go program holds the name of each of its functions.
void check_provider(const std::string& provider) {
  if (!mentions(output_of({"lego", "dnshelp", "--code", provider}), "Configuration for")) {
    throw std::runtime_error(
        fmt::format("dns: lego has no provider \"{}\"; `lego dnshelp` lists them", provider));
  }
  const std::string program = read_file(find_program("lego"), 1024 * max_setting_size);
  std::string package = provider;
  std::erase(package, '-');
  if (mentions(program, "/providers/dns/httpreq.") &&
      !mentions(program, "/providers/dns/" + package + ".")) {
    throw std::runtime_error(fmt::format(
        "dns: this lego lists \"{}\", but was built without it, as Debian's is; put a release 4 "
        "from https://github.com/go-acme/lego/releases in /usr/local/bin",
        provider));
  }
}

/// What a Retry-After field says (RFC 9110 §10.2.3), in the words of Let's Encrypt's own errors.
std::string as_retry_time(std::string_view field) {
  const auto seconds = parse_number(field);
  const std::optional<std::time_t> time =
      seconds ? std::time(nullptr) + static_cast<std::uint32_t>(*seconds) : http::parse_date(field);
  return time ? fmt::format(" retry after {:%F %T} UTC", fmt::gmtime(*time)) : "";
}

/// Picks the cause of a failure out of uacme's trace of all that it has sent and received.
std::string complaint_of_uacme(std::string_view trace) {
  std::string problem;
  std::string failure;
  std::string retry_time;
  bool is_told_to_wait = false;
  bool is_in_problem = false;
  for (std::string_view rest = trace; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (is_in_problem) problem.append(trim(line)) += ' ';
    is_in_problem = (is_in_problem && line != "}") || line.ends_with("the following error:");
    if (line.starts_with("uacme: ") && mentions(line, "failed")) failure.append(line) += ' ';
    if (line.starts_with("HTTP/"))
      is_told_to_wait = mentions(line, " 429") || mentions(line, " 503");
    if (is_told_to_wait && lower_case(line).starts_with("retry-after:")) {
      retry_time = as_retry_time(trim(line.substr(line.find(':') + 1)));
    }
  }
  if (problem.empty()) problem = failure.empty() ? trace : failure;
  return problem + retry_time;
}

/// One Job, from the inside of its home.
class Client {
 public:
  explicit Client(Job job);
  /// Returns the client's last words, which matter only if it leaves no certificate.
  std::string order() { return takes_uacme_ ? order_with_uacme() : order_with_lego(); }

 private:
  std::string order_with_uacme();
  std::string run_uacme(std::vector<std::string> arguments, std::string secret = {});
  std::string order_with_lego();
  std::string run_lego();
  static void report_account() {
    write_all(STDOUT_FILENO, fmt::format(" [INFO] {}\n", account_accepted));
  }

  Job job_;
  const config::Acme& settings_ = job_.settings;
  // These are read first, since their files are closed to the job's user.
  std::string account_key_ = read_file(job_.account_key_path, max_setting_size);
  std::string eab_key_ = read_eab_key(settings_);
  std::vector<std::string> variables_ = environment_for(settings_);
  // uacme refuses a name without a dot, which a private CA may allow.
  bool takes_uacme_ = !job_.by_dns && job_.host.find_first_of(".:") != std::string::npos &&
                      !find_program("uacme").empty();
};

Client::Client(Job job) : job_(std::move(job)) {
  std::filesystem::create_directories(job_.home);
  checked(::chdir(job_.home.c_str()), "cannot enter " + job_.home);
  bool has_roots = settings_.ca_file.empty();
  if (!has_roots) {
    write_new("./ca.pem", read_file(settings_.ca_file, max_setting_size));
    has_roots = takes_uacme_ && replace_system_roots();
  }
  if (const std::optional<User>& user = job_.user) {
    if (!settings_.ca_file.empty()) checked(::chmod("ca.pem", 0644), "cannot share ca.pem");
    checked(::chown(".", user->uid, user->gid), "cannot give away " + job_.home);
    become(*user);
  }
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot set no_new_privs");
  drop_capabilities();
  takes_uacme_ = takes_uacme_ && (has_roots || uacme_takes_ca_file());
}

/// The account is looked up by its key (RFC 8555 §7.3.1), and registered only if the CA does not
/// know it. So nothing but the key has to be kept, and a binding key is used once.
std::string Client::order_with_uacme() {
  write_new("private/key.pem", account_key_);
  std::string trace = run_uacme({"issue", "--", job_.host});
  if (mentions(trace, "no account associated with")) {
    trace =
        run_uacme({"new", "--", settings_.email},
                  eab_key_.empty() ? "" : fmt::format("--eab={}:{}", settings_.eab_id, eab_key_));
    if (mentions(trace, "account created at")) trace = run_uacme({"issue", "--", job_.host});
  }
  if (!std::filesystem::exists(job_.host + "/cert.pem")) return complaint_of_uacme(trace);
  std::filesystem::rename("private/" + job_.host + "/key.pem", "new.key");
  std::filesystem::rename(job_.host + "/cert.pem", "new.crt");
  return {};
}

std::string Client::run_uacme(std::vector<std::string> arguments, std::string secret) {
  arguments.insert(arguments.begin(), {"uacme", "-vvv", "--yes", "--confdir=.", "--type=EC",
                                       "--acme-url=" + settings_.directory});
  Process uacme({std::move(arguments), variables_, std::move(secret)});
  bool has_ordered = false;
  return uacme.finish([&](std::string_view line) {
    if (line.starts_with("uacme: creating new order")) {
      has_ordered = true;
      report_account();
    }
    // It offers each kind of challenge in turn. The workers work out the answer by themselves.
    if (line.starts_with("uacme: challenge=")) {
      uacme.type(line.starts_with("uacme: challenge=http-01 ") ? "y\n" : "n\n");
    }
    // When the CA cannot be reached, a handshake should not wait for uacme's own tries.
    if (!has_ordered && line.ends_with("seconds before retrying")) uacme.signal(SIGKILL);
  });
}

/// An account file with nothing in it makes lego look the account up, and none makes it register.
std::string Client::order_with_lego() {
  check_lego();
  std::string_view url = settings_.directory;
  url.remove_prefix(url.find("//") + 2);
  std::string server(take_until(url, '/'));
  std::replace(server.begin(), server.end(), ':', '_');
  const std::string account = fmt::format("accounts/{}/{}", server, settings_.email);
  write_new(fmt::format("{}/keys/{}.key", account, settings_.email), account_key_);
  write_new(account + "/account.json", "{}");
  std::string output = run_lego();
  if (mentions(output, "error:accountDoesNotExist")) {
    std::filesystem::remove(account + "/account.json");
    output = run_lego();
  }
  return output;
}

std::string Client::run_lego() {
  Command command{
      {"lego", "--accept-tos", "--path=.", "--key-type=ec256", "--email=" + settings_.email,
       "--server=" + settings_.directory, "--domains=" + job_.host},
      variables_};
  std::vector<std::string>& words = command.words;
  // lego asks for these even when it does not register.
  if (!eab_key_.empty()) {
    words.insert(words.end(), {"--eab", "--kid=" + settings_.eab_id});
    command.secret = "--hmac=" + eab_key_;
  }
  std::optional<Propagation> propagation;
  if (!job_.by_dns) {
    // The workers work out each answer by themselves, so nobody reads what lego puts here.
    words.insert(words.end(), {"--http", "--http.webroot=."});
  } else {
    words.push_back("--dns=" + settings_.dns);
    for (const std::string& each : settings_.dns_resolvers)
      words.push_back("--dns.resolvers=" + each);
  }
  // The resolvers stand in for the zone's own servers, which may be out of reach. With this flag
  // lego waits for nothing at all, so it is stopped in its pause before the check.
  if (job_.by_dns && !settings_.dns_resolvers.empty()) {
    words.emplace_back("--dns.disable-cp");
    propagation.emplace(job_.host, settings_.dns_resolvers);
  }
  words.emplace_back("run");
  Process lego(std::move(command));
  return lego.finish([&](std::string_view line) {
    if (mentions(line, account_accepted)) report_account();
    if (!propagation || !mentions(line, "Checking DNS record propagation")) return;
    lego.signal(SIGSTOP);
    propagation->wait();
    lego.signal(SIGCONT);
  });
}

}  // namespace

void Job::describe(Record& record) {
  record.field("email", settings.email).field("directory", settings.directory);
  record.field("ca file", settings.ca_file).field("eab id", settings.eab_id);
  record.field("eab key file", settings.eab_key_file).field("dns", settings.dns);
  record.field("dns env file", settings.dns_env_file).list("resolver", settings.dns_resolvers);
  record.optional("user", user).field("account key", account_key_path);
  record.field("host", host).flag("by dns", by_dns).field("home", home);
}

void run_if_order() {
  UniqueFd file = ipc::take_state_file(job_variable);
  if (!file) return;
  ::prctl(PR_SET_NAME, "baton-order");
  std::signal(SIGALRM, [](int) { ::kill(0, SIGKILL); });
  ::alarm(order_time_limit.count());
  try {
    Job job = Record::read<Job>(read_memory_file(file.get()));
    file.reset();
    write_all(STDOUT_FILENO, Client(std::move(job)).order());
  } catch (const std::exception& error) {
    write_all(STDOUT_FILENO, error.what());
  }
  ::_exit(0);
}

void check_clients(const config::Config& config) {
  if (std::ranges::none_of(config.sites, &config::Site::uses_acme)) return;
  const config::Acme& settings = config.acme.value();
  const bool has_uacme = !find_program("uacme").empty();
  if (settings.dns.empty() && has_uacme && (settings.ca_file.empty() || uacme_takes_ca_file())) {
    return;
  }
  if (find_program("lego").empty()) {
    const char* need = !settings.dns.empty() ? "dns needs the program lego"
                       : has_uacme           ? "ca_file needs uacme 1.7.6 or later, or lego"
                                             : R"(certificate = "acme" needs uacme or lego)";
    throw std::runtime_error(fmt::format("{}, which PATH does not have; {}", need, lego_4_needed));
  }
  check_lego();
  if (!settings.dns.empty()) check_provider(settings.dns);
}

}  // namespace baton::master::acme
