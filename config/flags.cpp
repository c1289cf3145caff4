#include "config/flags.hpp"

#include <apr_sha1.h>
#include <fmt/core.h>

#include <array>

#include "config/document.hpp"
#include "config/load.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

std::string setting(std::string_view key, const std::string& value) {
  return value.empty() ? "" : fmt::format("{} = {}\n", key, quote(value));
}

std::string list_setting(std::string_view key, const std::vector<std::string>& values) {
  std::string items;
  for (const std::string& value : values) items += quote(value) + ",";
  return values.empty() ? "" : fmt::format("{} = [{}]\n", key, items);
}

std::string listen_settings(const Flags& flags) {
  if (!flags.domains.empty()) {
    return list_setting("hosts", flags.domains) +
           "listen = ':80'\nlisten_tls = ':443'\ncertificate = 'acme'\nredirect_to_https = true\n";
  }
  if (!flags.tls) return list_setting("listen", flags.listen);
  return list_setting("listen_tls", flags.listen.empty()
                                        ? std::vector<std::string>{"127.0.0.1:8443"}
                                        : flags.listen) +
         setting("certificate",
                 flags.certificate.empty() ? "self-signed" : absolute_path(flags.certificate)) +
         setting("key", flags.key);
}

/// The password is on the command line already, so a slow hash would protect nothing.
std::string auth_setting(const Flags& flags) {
  if (flags.auth_user.empty()) return {};
  std::array<char, 64> hash{};
  apr_sha1_base64(flags.auth_password.data(), static_cast<int>(flags.auth_password.size()),
                  hash.data());
  return fmt::format("auth.users = {{ {} = {} }}\n", quote(flags.auth_user), quote(hash.data()));
}

/// Only the file's two paths have a root. A guard on all others would also refuse the file that a
/// link leads to, so there is one only for its precompressed files.
std::string one_file_settings(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  const std::string name = path.substr(slash + 1);
  std::string literal;
  for (const char c : name) append_hex_byte(literal, "\\x", c);
  return setting("index", name) +
         "hidden = true\nsymlinks = 'any'\nstatus = false\n[[site.route]]\n" +
         setting("regex", "^/(?:" + literal + ")?$") +
         setting("root", path.substr(0, std::max<std::size_t>(slash, 1))) +
         "[[site.route]]\nstatus = 404\n" + setting("regex", "^/" + literal + "\\.(?:br|zst|gz)$");
}

}  // namespace

Source source_from_flags(const Flags& flags) {
  std::string text = setting("workers", flags.workers) + setting("user", flags.user);
  if (flags.quiet) text += "log = { access = 'off', level = 'warn' }\n";
  text += setting("acme.email", flags.email);
  text += "[[site]]\n" + listen_settings(flags) + auth_setting(flags);
  if (flags.http3) text += "http3 = true\n";
  if (flags.cors) {
    // In the Fetch standard, * stands for every header but Authorization.
    text +=
        "headers = { Access-Control-Allow-Origin = '*', Access-Control-Expose-Headers = '*', "
        "Access-Control-Allow-Headers = '*, Authorization' }\n";
  }
  if (flags.is_one_file) {
    text += one_file_settings(absolute_path(flags.folder));
  } else {
    text += setting("root", absolute_path(flags.folder)) + setting("symlinks", flags.symlinks);
    text += fmt::format("spa = {}\nlisting = {}\nclean_urls = {}\nhidden = {}\n", flags.spa,
                        flags.listing, flags.clean_urls || flags.rule_files, flags.hidden);
    if (flags.rule_files) text += "rule_files = true\n";
  }
  for (const auto& [path, proxy] : flags.proxies) {
    text += "[[site.route]]\n" + setting("path", path + "/**") + setting("proxy", proxy);
    if (path.empty()) text += "try = ['{path}']\n";  // Or no file could be served.
  }
  return {.folder = absolute_path("."), .text = text};
}

}  // namespace baton::config
