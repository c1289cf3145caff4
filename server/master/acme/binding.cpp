#include "server/master/acme/binding.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <functional>
#include <stdexcept>

#include "core/escape.hpp"
#include "server/tls/jose.hpp"

namespace baton::master::acme {
namespace {

// RFC 8555 §6.5 lets a CA refuse any nonce, and expects another try.
constexpr int max_attempts = 5;

std::string json_text(std::string_view text) {
  std::string out = "\"";
  append_json_escaped(out, text);
  return out + '"';
}

/// The flattened form of RFC 7515 §7.2.2.
std::string jws(std::string_view header, std::string_view payload,
                const std::function<std::string(std::string_view)>& sign) {
  const std::string head = tls::base64url(header);
  const std::string body = tls::base64url(payload);
  return fmt::format(R"({{"protected":"{}","payload":"{}","signature":"{}"}})", head, body,
                     tls::base64url(sign(head + '.' + body)));
}

std::string read_directory(const HttpsClient& client, const std::string& url) try {
  HttpsClient::Reply reply = client.send("GET", url);
  if (reply.status != 200) throw std::runtime_error(fmt::format("status {}", reply.status));
  return std::move(reply.body);
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot get directory {}: {}", url, error.what()));
}

std::string url_in(const std::string& directory, const std::string& name) {
  std::string url;
  if (!RE2::PartialMatch(directory, '"' + name + R"re("\s*:\s*"(https:[!#-~]+)")re", &url)) {
    throw std::runtime_error("the CA's directory has no URL for " + name);
  }
  std::erase(url, '\\');  // JSON may escape a slash.
  return url;
}

}  // namespace

void open_bound_account(const HttpsClient& client, const config::Acme& settings,
                        const std::string& account_key, const std::string& eab_key) {
  const std::string secret = tls::from_base64url(eab_key);
  if (secret.empty()) throw std::runtime_error(settings.eab_key_file + " holds no base64url key");
  const std::string directory = read_directory(client, settings.directory);
  const std::string url = url_in(directory, "newAccount");
  const std::string jwk = tls::jwk_of(account_key);
  const std::string binding = jws(fmt::format(R"({{"alg":"HS256","kid":{},"url":{}}})",
                                              json_text(settings.eab_id), json_text(url)),
                                  jwk, std::bind_front(tls::sign_hs256, secret));
  const std::string account =
      fmt::format(R"({{"contact":[{}],"termsOfServiceAgreed":true,"externalAccountBinding":{}}})",
                  json_text("mailto:" + settings.email), binding);
  HttpsClient::Reply reply = client.send("HEAD", url_in(directory, "newNonce"));
  for (int attempt = 1;; ++attempt) {
    const std::string header = fmt::format(R"({{"alg":"ES256","jwk":{},"nonce":{},"url":{}}})", jwk,
                                           json_text(reply.fields["replay-nonce"]), json_text(url));
    reply = client.send("POST", url,
                        jws(header, account, std::bind_front(tls::sign_es256, account_key)));
    if (reply.status == 200 || reply.status == 201) return;
    if (attempt == max_attempts || reply.body.find("error:badNonce") == std::string::npos) {
      throw std::runtime_error(
          fmt::format("the CA refuses the account; check eab_id and eab_key_file: {} {}",
                      reply.status, reply.body));
    }
  }
}

}  // namespace baton::master::acme
