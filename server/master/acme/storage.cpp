#include "server/master/acme/storage.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "config/acme.hpp"
#include "core/fd.hpp"
#include "core/text.hpp"
#include "server/tls/keys.hpp"

namespace baton::master::acme {
namespace {

constexpr std::size_t max_stored_size = 1024 * 1024;
constexpr std::uintmax_t min_free_space = 256 * 1024;

void make_private_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    throw_errno("cannot make the ACME storage " + path);
  }
}

void replace_file(const std::string& path, std::string_view content) {
  const std::string draft = path + ".new";
  const UniqueFd file(
      ::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), content) || ::fsync(file.get()) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    throw_errno("cannot write " + path);
  }
  const std::string folder = path.substr(0, path.rfind('/'));
  ::fsync(UniqueFd(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

}  // namespace

Storage::Storage(const config::Acme& settings) : folder_(settings.folder) {
  std::error_code reported_below;
  std::filesystem::create_directories(settings.storage, reported_below);
  for (const char* part : {"", "/certificates", "/attempts", "/orders"}) {
    make_private_folder(folder_ + part);
  }
}

std::string Storage::thumbprint() const {
  const std::string path = account_key_path();
  // A key that cannot be read is an error, and no reason to replace the account.
  if (!std::filesystem::exists(path)) replace_file(path, tls::make_key());
  const std::string key = read_file(path, max_stored_size);
  try {
    return tls::thumbprint_of(key);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("{}: {}; restore it, or delete it to get a new account", path, error.what()));
  }
}

std::string Storage::path_of(std::string_view part, const std::string& host) const {
  return fmt::format("{}/{}/{}", folder_, part, config::safe_file_name(host));
}

std::set<std::string> Storage::names_in(const std::string& part) const {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_ + "/" + part, error), end; entry != end;
       entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  return names;
}

std::set<std::string> Storage::stored_hosts() const {
  std::set<std::string> hosts = names_in("attempts");
  for (const std::string& name : names_in("certificates")) {
    if (name.ends_with(".pem")) hosts.insert(name.substr(0, name.rfind('.')));
  }
  return hosts;
}

bool Storage::has_certificate(const std::string& host) const {
  return ::access((path_of("certificates", host) + ".pem").c_str(), F_OK) == 0;
}

bool Storage::has_any_certificate() const {
  std::error_code error;
  return !std::filesystem::is_empty(folder_ + "/certificates", error) && !error;
}

std::string Storage::read_certificate(const std::string& host) const try {
  return read_file(path_of("certificates", host) + ".pem", max_stored_size);
} catch (const std::runtime_error&) {
  return {};
}

void Storage::write_certificate(const std::string& host, std::string_view chain_and_key) const {
  replace_file(path_of("certificates", host) + ".pem", chain_and_key);
}

void Storage::share_certificate(const std::string& from, const std::string& to) const {
  if (const std::string text = read_certificate(from); !text.empty()) write_certificate(to, text);
}

Attempts Storage::read_attempts(const std::string& host) const try {
  const std::string text = read_file(path_of("attempts", host), max_stored_size);
  Attempts attempts;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view value = take_line(rest);
    const std::string_view key = take_until(value, ':');
    value = trim(value);
    // Release 0.2.0 ordered names together, and their failure says nothing about one alone.
    if (key == "hosts" && value != host) return {};
    if (key == "failures") attempts.failures = parse_number(value).value_or(0);
    if (key == "next") attempts.next = static_cast<std::time_t>(parse_number(value).value_or(0));
    if (key == "error") attempts.error = value;
    if (key == "challenge") attempts.by_dns = value == "dns";
  }
  return attempts;
} catch (const std::runtime_error&) {
  return {};
}

void Storage::write_attempts(const std::string& host, const Attempts& attempts) const {
  replace_file(path_of("attempts", host),
               fmt::format("hosts: {}\nfailures: {}\nnext: {}\nerror: {}\nchallenge: {}\n", host,
                           attempts.failures, attempts.next, attempts.error,
                           attempts.by_dns ? "dns" : "http"));
}

void Storage::check_room() const {
  if (std::filesystem::space(folder_).available >= min_free_space) return;
  throw std::runtime_error(fmt::format("the disk of {} is full; make room on it", folder_));
}

}  // namespace baton::master::acme
