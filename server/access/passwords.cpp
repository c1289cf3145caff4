#include "server/access/passwords.hpp"

#include <apr_base64.h>
#include <apr_md5.h>

namespace baton::access {
namespace {

using http::Login;

constexpr Duration remember_for = 1min;
constexpr std::size_t remembered_bytes = 1024 * 1024;
// SHA-crypt takes time that grows with the square of the password's length.
constexpr std::size_t max_authorization_size = 1024;
constexpr ThreadPool::Size pool_size{.threads = 2, .jobs = 2, .is_background = true};

Login verify(const config::Users& users, const std::string& token) {
  std::string decoded(token.size() + 4, '\0');
  decoded.resize(static_cast<std::size_t>(apr_base64_decode(decoded.data(), token.c_str())));
  if (!contains(decoded, ':') || contains(decoded, '\0')) return {};
  std::string_view password = decoded;
  const auto user = users.find(take_until(password, ':'));
  // An unknown name costs a hash too, so that timing does not tell which names exist.
  const std::string& hash = (user != users.end() ? user : users.begin())->second;
  const bool matches = apr_password_validate(password.data(), hash.c_str()) == APR_SUCCESS;
  return matches && user != users.end() ? Login{Login::Kind::granted, user->first} : Login{};
}

}  // namespace

Passwords::Passwords(EventLoop& loop)
    : loop_(loop), jobs_(loop, pool_size), remembered_(remembered_bytes) {}

Login Passwords::log_in(const config::Users& users, std::string_view authorization, Wait& wait) {
  if (users.empty() || authorization.size() > max_authorization_size ||
      !equals_ignoring_case(take_until(authorization, ' '), "basic")) {
    return {};
  }
  const std::string_view token = trim(authorization);
  key_.assign("login ").append(token) += ' ';
  append_number(key_, reinterpret_cast<std::uintptr_t>(&users));
  if (const auto awaited = wait.result<Login>(key_)) return *awaited;
  if (const Remembered* known = remembered_.find(key_); known && known->until > loop_.now()) {
    return {Login::Kind::granted, known->user};
  }
  jobs_.run(
      key_, wait,
      [&users, token = std::string(token)] {
        return std::make_shared<Login>(verify(users, token));
      },
      [this, key = key_](const SharedJobs::Result& result) {
        const Login& login = *std::static_pointer_cast<const Login>(result);
        if (login.kind != Login::Kind::granted) return;
        remembered_.put(key, {login.user, loop_.now() + remember_for}, 0);
      });
  return {Login::Kind::not_yet};
}

}  // namespace baton::access
