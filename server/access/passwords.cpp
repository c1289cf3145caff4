#include "server/access/passwords.hpp"

#include <apr_base64.h>
#include <apr_md5.h>
#include <openssl/crypto.h>

#include "core/escape.hpp"

namespace baton::access {
namespace {

using http::Login;

constexpr Duration remember_for = 1min;
constexpr std::size_t remembered_bytes = 1024 * 1024;
// SHA-crypt takes time that grows with the square of the password's length.
constexpr std::size_t max_authorization_size = 1024;
constexpr std::size_t max_logged_name_size = 64;

enum class Verdict { not_checked, right, wrong };

bool is_password_of(const std::string& hash, const std::string& password) {
  if (!hash.starts_with(config::plain_password)) {
    return apr_password_validate(password.c_str(), hash.c_str()) == APR_SUCCESS;
  }
  const std::string given = std::string(config::plain_password) + password;
  return given.size() == hash.size() && CRYPTO_memcmp(given.data(), hash.data(), hash.size()) == 0;
}

/// The manual's fail2ban filter matches this line. The address comes before anything that the
/// client chose. It is not throttled, or one client's guesses could hide another's.
void log_failure(const IpAddress& client, std::string_view name) {
  std::string line = "wrong password from ";
  client.append_to(line);
  line += " for user \"";
  append_log_escaped(line, name, max_logged_name_size);
  log::write(log::Level::warn, line += '"');
}

}  // namespace

Passwords::Passwords(EventLoop& loop)
    : loop_(loop),
      jobs_(loop, {.threads = 2, .is_background = true}),
      good_until_(remembered_bytes) {}

Login Passwords::log_in(const config::Users& users, std::string_view authorization, Wait& wait) {
  if (users.empty() || !decode(authorization)) return {};
  std::string_view password = credentials_;
  const std::string_view name = take_until(password, ':');
  const auto user = users.find(name);
  const bool is_known = user != users.end();
  // An unknown name costs a hash too, so that timing does not tell which names exist.
  const std::string& hash = (is_known ? user : users.begin())->second;
  // With the hash in the key, no result outlives the line that it was checked against.
  key_.assign(is_known ? "login " : "unknown ").append(credentials_).append(1, '\0').append(hash);

  if (const auto verdict = wait.has_waited() ? wait.result(Key<Verdict>{key_}) : nullptr) {
    return *verdict == Verdict::right ? Login{Login::Kind::granted, user->first} : Login{};
  }
  if (const TimePoint* until = good_until_.find(key_); until != nullptr && *until > loop_.now()) {
    return {Login::Kind::granted, user->first};
  }
  verify(name, password, hash, is_known, wait);
  return {Login::Kind::not_yet};
}

bool Passwords::decode(std::string_view authorization) {
  if (authorization.size() > max_authorization_size ||
      !equals_ignoring_case(take_until(authorization, ' '), "basic")) {
    return false;
  }
  key_.assign(trim(authorization));  // The decoder wants a final NUL.
  credentials_.resize(key_.size() + 4);
  credentials_.resize(
      static_cast<std::size_t>(apr_base64_decode(credentials_.data(), key_.c_str())));
  return contains(credentials_, ':') && !contains(credentials_, '\0');
}

void Passwords::verify(std::string_view name, std::string_view password, const std::string& hash,
                       bool is_known, Wait& wait) {
  jobs_.run(
      Key<Verdict>{key_}, wait,
      [password = std::string(password), hash, is_known] {
        const bool matches = is_password_of(hash, password);
        return std::make_shared<Verdict>(matches && is_known ? Verdict::right : Verdict::wrong);
      },
      [this, key = key_, client = wait.client(), name = std::string(name)](Verdict verdict) {
        if (verdict == Verdict::right) good_until_.put(key, loop_.now() + remember_for, 0);
        if (verdict == Verdict::wrong) log_failure(client, name);
      },
      // A client's newest goes first, so that someone who shares a guesser's address can get in.
      0, UINT64_MAX - ++checks_);
}

}  // namespace baton::access
