#include "server/tls/certificate.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>

#include "config/acme.hpp"
#include "core/address.hpp"
#include "core/text.hpp"

namespace baton::tls {
namespace {

/// OpenSSL takes CRLF and trailing blanks, but not the indents and empty lines that pasting leaves,
/// nor two blocks that `cat` has joined on one line.
std::string tidy_pem(std::string_view text) {
  std::string tidy;
  while (!text.empty()) {
    std::string_view line = trim(without_bom(take_line(text)));
    if (const std::size_t next = line.find("-----BEGIN ", 1); next != line.npos) {
      if (line.starts_with("-----END ")) {
        tidy.append(line.substr(0, line.rfind('-', next - 1) + 1)) += '\n';
        line.remove_prefix(next);
      }
    }
    if (!line.empty()) tidy.append(line) += '\n';
  }
  return tidy;
}

/// `text` must outlive the result.
Owned<BIO> open_pem(const std::string& text) {
  return Owned<BIO>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

/// A block counts even if it is cut off within its first line.
std::size_t count_certificates(std::string_view text) {
  constexpr auto first_lines = std::to_array<std::string_view>(
      {"-----BEGIN CERTIFICATE-----", "-----BEGIN TRUSTED CERTIFICATE-----",
       "-----BEGIN X509 CERTIFICATE-----"});
  std::size_t count = 0;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const auto fits = [&](std::string_view whole) { return whole.starts_with(line); };
    if (line.starts_with("-----") && std::any_of(first_lines.begin(), first_lines.end(), fits)) {
      ++count;
    }
  }
  return count;
}

int no_password(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;  // The default would ask at the terminal.
}

/// Puts the certificate of `key` first, and each issuer after what it has signed, as TLS 1.2
/// requires (RFC 5246 §7.4.2). False if no certificate is that of `key`.
bool sort_chain(std::vector<Owned<X509>>& chain, const EVP_PKEY* key) {
  const auto move_up = [&](auto place, auto fits) {
    const auto found = std::find_if(place, chain.end(), fits);
    if (found == chain.end()) return false;
    std::rotate(place, found, found + 1);
    return true;
  };
  const auto has_key = [&](const Owned<X509>& each) {
    return X509_check_private_key(each.get(), key) == 1;
  };
  if (!move_up(chain.begin(), has_key)) return false;
  for (auto subject = chain.begin(); subject + 1 != chain.end(); ++subject) {
    move_up(subject + 1, [&](const Owned<X509>& each) {
      return X509_check_issued(each.get(), subject->get()) == X509_V_OK;
    });
  }
  return true;
}

std::time_t to_time(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? ::timegm(&parts) : 0;
}

}  // namespace

std::vector<Owned<X509>> read_certificates(const ipc::Credential::File& file) {
  std::vector<Owned<X509>> chain;
  const std::string text = tidy_pem(file.text);
  const Owned<BIO> bio = open_pem(text);
  while (X509* certificate = PEM_read_bio_X509_AUX(bio.get(), nullptr, no_password, nullptr)) {
    chain.emplace_back(certificate);
  }
  // The end of the text is an error to OpenSSL, and would fail a handshake that is under way.
  ERR_clear_error();
  if (chain.size() < count_certificates(text)) {
    throw std::invalid_argument(file.path + " has a certificate that is malformed or cut short");
  }
  if (chain.empty()) throw std::invalid_argument(file.path + " holds no certificate in PEM form");
  return chain;
}

Owned<EVP_PKEY> read_key(const ipc::Credential::File& file) {
  const std::string text = tidy_pem(file.text);
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(open_pem(text).get(), nullptr, no_password, nullptr));
  if (key) return key;
  if (file.text.find("ENCRYPTED") != std::string::npos) {
    throw std::invalid_argument(file.path + " is encrypted; decrypt it with `openssl pkey`");
  }
  throw std::invalid_argument(file.path + " is malformed: it holds no private key in PEM form");
}

std::string contents_of(BIO* bio) {
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(bio, &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

Certificate::Parsed Certificate::parse(const ipc::Credential& pair) {
  const ipc::Credential::File& chain_file = pair.files.at(0);
  const ipc::Credential::File& key_file = pair.files.at(1);
  auto made = std::make_shared<Certificate>();
  std::vector<Fault> faults;
  try {
    made->chain_ = read_certificates(chain_file);
  } catch (const std::invalid_argument& error) {
    faults.push_back({0, error.what()});
  }
  try {
    made->key_ = read_key(key_file);
  } catch (const std::invalid_argument& error) {
    faults.push_back({1, error.what()});
  }
  if (faults.empty() && !sort_chain(made->chain_, made->key_.get())) {
    faults.push_back({1, key_file.path + " does not match any certificate in " + chain_file.path});
  }
  ERR_clear_error();
  return {faults.empty() ? made : nullptr, faults};
}

Certificate Certificate::leaf_of(const std::string& text) {
  Certificate made;
  X509* leaf = PEM_read_bio_X509_AUX(open_pem(text).get(), nullptr, no_password, nullptr);
  ERR_clear_error();
  made.chain_.emplace_back(leaf != nullptr ? leaf : X509_new());
  return made;
}

bool Certificate::install(SSL* connection) const {
  if (SSL_use_cert_and_key(connection, chain_.front().get(), key_.get(), nullptr, 1) != 1) {
    return false;
  }
  for (std::size_t i = 1; i < chain_.size(); ++i) {
    if (SSL_add1_chain_cert(connection, chain_[i].get()) != 1) return false;
  }
  return true;
}

bool Certificate::covers(std::string_view name) const {
  if (name.empty() || name.starts_with('.')) return false;
  X509* own = chain_.front().get();
  const std::string bare = config::bare(std::string(name));
  if (IpAddress::parse(bare)) return X509_check_ip_asc(own, bare.c_str(), 0) == 1;
  return X509_check_host(own, name.data(), name.size(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                         nullptr) == 1;
}

std::set<std::string, std::less<>> Certificate::names() const {
  const Owned<GENERAL_NAMES> listed(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(chain_.front().get(), NID_subject_alt_name, nullptr, nullptr)));
  std::set<std::string, std::less<>> names;
  for (int i = 0; i < sk_GENERAL_NAME_num(listed.get()); ++i) {
    int type = 0;
    const auto* name = static_cast<const ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(listed.get(), i), &type));
    if (type != GEN_DNS) continue;
    names.emplace(reinterpret_cast<const char*>(ASN1_STRING_get0_data(name)),
                  static_cast<std::size_t>(ASN1_STRING_length(name)));
  }
  return names;
}

std::time_t Certificate::not_before() const {
  return to_time(X509_get0_notBefore(chain_.front().get()));
}

std::time_t Certificate::not_after() const {
  return to_time(X509_get0_notAfter(chain_.front().get()));
}

std::string take_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

}  // namespace baton::tls
