#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "server/http/file_resolver.hpp"
#include "server/http/response.hpp"

namespace baton::http {

/// Writes each kind of reply, with its configured fields, into one Response that it reuses.
/// A reply starts with begin(), and is valid until the next one does.
class ReplyWriter {
 public:
  explicit ReplyWriter(const Gate& gate) : gate_(gate) {}

  void begin(const Request& request, std::time_t now);

  /// A 200, 206 or 304. For 412 and 416 it sets only the status, and error() must follow.
  Response& file(const Resolution& resolution, Vary vary);
  /// `rules` is null outside any site, and `page` is null for the built-in page or text.
  Response& error(const Error& error, const Rules* rules, Vary vary = {},
                  const File* page = nullptr);
  /// A reply that the config asks for, below 400. `location` is empty unless it redirects.
  Response& answer(std::string_view location, const Rules& rules);
  /// A backend's reply, whose head has come.
  Response& relayed(Relay& relay, const Rules& rules);
  Response& options(const Rules& rules);
  /// A redirect of baton's own, which the caching fields for files do not apply to.
  Response& redirect(int status, std::string_view location, const Rules* rules);
  /// A reply from outside any site.
  Response& text(int status, std::string body, std::string_view media_type);

 private:
  const ConfiguredFields& add_site_fields(const Rules* rules, std::string_view media_type,
                                          Vary vary, const Error& error = {});
  Response& finish_with_text(int status, std::string body = {}, std::string_view media_type = {});
  Response& finish();
  const FieldBlock& default_lifetime(const Resolution& resolution) const;

  const Gate& gate_;
  const Request* request_ = nullptr;
  Response response_;
  std::time_t now_ = -1;
  FieldBlock date_;
  const FieldBlock no_store_ = FieldBlock().add("Cache-Control", "no-store");
  const FieldBlock no_cache_ = FieldBlock().add("Cache-Control", "no-cache");
  const FieldBlock year_ = FieldBlock().add("Cache-Control", "max-age=31536000, immutable");
  const FieldBlock private_year_ =
      FieldBlock().add("Cache-Control", "private, max-age=31536000, immutable");
  const FieldBlock gzip_ = FieldBlock().add("Content-Encoding", "gzip");
};

}  // namespace baton::http
