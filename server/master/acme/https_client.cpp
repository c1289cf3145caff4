#include "server/master/acme/https_client.hpp"

#include <fmt/core.h>
#include <llhttp.h>
#include <openssl/http.h>
#include <openssl/ssl.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "core/address.hpp"
#include "core/text.hpp"

namespace baton::master::acme {
namespace {

constexpr std::size_t max_reply_size = 1024 * 1024;

void check(bool succeeded, std::string_view what) {
  if (!succeeded) throw std::runtime_error(fmt::format("{}: {}", what, tls::take_error()));
}

std::string take_text(char* text) {
  std::string copy = text != nullptr ? text : "";
  OPENSSL_free(text);
  return copy;
}

struct Url {
  explicit Url(const std::string& text) {
    std::array<char*, 5> parts{};
    auto& [raw_user, raw_host, raw_port, raw_path, raw_query] = parts;
    check(OSSL_HTTP_parse_url(text.c_str(), nullptr, &raw_user, &raw_host, &raw_port, nullptr,
                              &raw_path, &raw_query, nullptr) == 1,
          "cannot parse a URL");
    user = take_text(raw_user);
    host = take_text(raw_host);
    port = take_text(raw_port);
    target = take_text(raw_path);
    if (const std::string query = take_text(raw_query); !query.empty()) target += '?' + query;
  }

  std::string authority() const { return port == "443" ? host : host + ':' + port; }
  std::string bare_host() const {
    return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  }

  std::string user;  // With the password, after a colon.
  std::string host;
  std::string port;
  std::string target;
};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') value = std::getenv(lower_case(name).c_str());
  return value != nullptr ? value : "";
}

/// Empty if there is none. As with lego, a domain in NO_PROXY covers the names below it.
std::string proxy_for(const std::string& host) {
  if (host == "localhost" || host.starts_with("127.") || host == "::1") return {};
  for (std::string_view rest = variable("NO_PROXY"); !rest.empty();) {
    std::string_view domain = trim(take_until(rest, ','));
    if (domain == "*") return {};
    domain.remove_prefix(std::min(domain.find_first_not_of("*."), domain.size()));
    if (('.' + host).ends_with('.' + lower_case(domain))) return {};
  }
  return std::string(variable("HTTPS_PROXY"));
}

tls::Owned<BIO> connect_to(const Url& url) {
  tls::Owned<BIO> socket(BIO_new_connect((url.host + ':' + url.port).c_str()));
  check(socket && BIO_do_connect(socket.get()) == 1, "cannot connect to " + url.authority());
  return socket;
}

tls::Owned<BIO> connect_through(const Url& proxy, const Url& url) {
  tls::Owned<BIO> socket = connect_to(proxy);
  std::string_view password = proxy.user;
  const std::string user(take_until(password, ':'));
  check(OSSL_HTTP_proxy_connect(socket.get(), url.host.c_str(), url.port.c_str(),
                                user.empty() ? nullptr : user.c_str(),
                                std::string(password).c_str(), 0, nullptr, nullptr) == 1,
        "the proxy does not connect to " + url.authority());
  return socket;
}

tls::Owned<SSL> connect_securely(SSL_CTX* context, const Url& url) {
  const std::string host = url.bare_host();
  const std::string proxy = proxy_for(lower_case(host));
  tls::Owned<SSL> connection(SSL_new(context));
  check(connection && SSL_set1_host(connection.get(), host.c_str()) == 1, "OpenSSL failed");
  if (!IpAddress::parse(host)) SSL_set_tlsext_host_name(connection.get(), host.c_str());
  BIO* socket = (proxy.empty() ? connect_to(url) : connect_through(Url(proxy), url)).release();
  SSL_set_bio(connection.get(), socket, socket);
  check(SSL_connect(connection.get()) == 1, "no TLS connection to " + url.authority());
  return connection;
}

struct Parse {
  HttpsClient::Reply reply;
  std::string name;
  bool is_for_head = false;
  bool is_complete = false;
};

Parse& state(llhttp_t* parser) {
  return *static_cast<Parse*>(parser->data);
}

llhttp_settings_t make_settings() {
  llhttp_settings_t settings{};
  settings.on_header_field = [](llhttp_t* parser, const char* at, std::size_t size) {
    state(parser).name += lower_case({at, size});
    return 0;
  };
  settings.on_header_value = [](llhttp_t* parser, const char* at, std::size_t size) {
    state(parser).reply.fields[state(parser).name].append(at, size);
    return 0;
  };
  settings.on_header_value_complete = [](llhttp_t* parser) {
    state(parser).name.clear();
    return 0;
  };
  // The result 1 tells llhttp that no body follows.
  settings.on_headers_complete = [](llhttp_t* parser) { return state(parser).is_for_head ? 1 : 0; };
  settings.on_body = [](llhttp_t* parser, const char* at, std::size_t size) {
    state(parser).reply.body.append(at, size);
    return 0;
  };
  settings.on_message_complete = [](llhttp_t* parser) {
    state(parser).reply.status = parser->status_code;
    state(parser).is_complete = parser->status_code >= 200;
    return 0;
  };
  return settings;
}

HttpsClient::Reply read_reply(SSL* connection, bool is_for_head) {
  const llhttp_settings_t settings = make_settings();
  Parse parse{.is_for_head = is_for_head};
  llhttp_t parser;
  llhttp_init(&parser, HTTP_RESPONSE, &settings);
  parser.data = &parse;
  std::array<char, 4096> buffer{};
  for (std::size_t total = 0; !parse.is_complete;) {
    std::size_t size = 0;
    const bool is_open = SSL_read_ex(connection, buffer.data(), buffer.size(), &size) == 1;
    const llhttp_errno_t error =
        is_open ? llhttp_execute(&parser, buffer.data(), size) : llhttp_finish(&parser);
    total += size;
    if (!parse.is_complete && (error != HPE_OK || !is_open || total > max_reply_size)) {
      throw std::runtime_error("the reply is malformed, cut short or too large");
    }
  }
  return std::move(parse.reply);
}

}  // namespace

HttpsClient::HttpsClient(const std::string& ca_file) : context_(SSL_CTX_new(TLS_client_method())) {
  check(context_ &&
            (ca_file.empty() ? SSL_CTX_set_default_verify_paths(context_.get())
                             : SSL_CTX_load_verify_file(context_.get(), ca_file.c_str())) == 1,
        "cannot load the certificates to trust");
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
}

HttpsClient::Reply HttpsClient::send(std::string_view method, const std::string& url,
                                     std::string_view body) const {
  const Url parts(url);
  const tls::Owned<SSL> connection = connect_securely(context_.get(), parts);
  std::string request =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: baton\r\nConnection: close\r\n",
                  method, parts.target, parts.authority());
  if (!body.empty()) {
    request +=
        fmt::format("Content-Type: application/jose+json\r\nContent-Length: {}\r\n", body.size());
  }
  request.append("\r\n").append(body);
  std::size_t sent = 0;
  check(SSL_write_ex(connection.get(), request.data(), request.size(), &sent) == 1,
        "cannot send to " + parts.authority());
  return read_reply(connection.get(), method == "HEAD");
}

}  // namespace baton::master::acme
