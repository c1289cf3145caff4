#include "server/master/acme/storage.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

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

std::string Storage::read_certificate(const std::string& name) const {
  return read_file(fmt::format("{}/certificates/{}.pem", folder_, name), max_stored_size);
}

void Storage::write_certificate(const std::string& name, std::string_view chain_and_key) const {
  replace_file(fmt::format("{}/certificates/{}.pem", folder_, name), chain_and_key);
}

Attempts Storage::read_attempts(const std::string& name) const try {
  const std::string text = read_file(folder_ + "/attempts/" + name, max_stored_size);
  Attempts attempts;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view value = take_line(rest);
    const std::string_view key = take_until(value, ':');
    value = trim(value);
    if (key == "hosts") attempts.hosts = value;
    if (key == "failures") attempts.failures = parse_number(value).value_or(0);
    if (key == "next") attempts.next = static_cast<std::time_t>(parse_number(value).value_or(0));
    if (key == "error") attempts.error = value;
  }
  return attempts;
} catch (const std::runtime_error&) {
  return {};
}

void Storage::write_attempts(const std::string& name, const Attempts& attempts) const {
  replace_file(folder_ + "/attempts/" + name,
               fmt::format("hosts: {}\nfailures: {}\nnext: {}\nerror: {}\n", attempts.hosts,
                           attempts.failures, attempts.next, attempts.error));
}

void Storage::check_room() const {
  if (std::filesystem::space(folder_).available >= min_free_space) return;
  throw std::runtime_error(fmt::format("the disk of {} is full; make room on it", folder_));
}

}  // namespace baton::master::acme
