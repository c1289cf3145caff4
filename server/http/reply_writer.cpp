#include "server/http/reply_writer.hpp"

#include "server/http/date.hpp"
#include "server/http/file_reply.hpp"

namespace baton::http {
namespace {

constexpr std::string_view allowed_methods = "GET, HEAD, OPTIONS";
constexpr std::string_view plain_text = "text/plain; charset=utf-8";
constexpr std::string_view html = "text/html; charset=utf-8";

/// It holds nothing of the request, and still reads well if a policy forbids its style.
std::string error_page(int status) {
  constexpr std::string_view style =
      "body{font:16px/1.4 system-ui,sans-serif;margin:0;min-height:90vh;display:grid;"
      "place-content:center;text-align:center}"
      "h1{font-size:4rem;font-weight:300;margin:0}p{font-size:1.25rem;margin:0;opacity:.7}";
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{0} {1}</title>
<style>{2}</style>
<h1>{0}</h1>
<p>{1}</p>
)",
                     status, reason_phrase(status), style);
}

std::optional<std::string_view> value_in(const Relay::Head& head, std::string_view wanted) {
  for (const auto& [name, value] : head.fields) {
    if (equals_ignoring_case(name, wanted)) return value;
  }
  return std::nullopt;
}

/// Cookies stand alone, so the backend's replace none.
void add_unless_sent(const FieldBlock& block, const Relay::Head& head, Response& response) {
  for (std::string_view lines = block.bytes(FieldFormat::text); !lines.empty();) {
    std::string_view line = take_line(lines);
    const std::string_view name = take_until(line, ':');
    if (!value_in(head, name) || equals_ignoring_case(name, "set-cookie"))
      response.add_field(name, trim(line));
  }
}

}  // namespace

void ReplyWriter::begin(const Request& request, std::time_t now) {
  if (now != now_) {
    now_ = now;
    date_ = FieldBlock().add("Date", format_date(now));
  }
  request_ = &request;
  response_.format = request.reply_format;
  response_.fields.clear();
  response_.add_fields(date_);
  response_.body.clear();
  response_.relay = nullptr;
  response_.bytes_per_second = 0;
}

Response& ReplyWriter::file(const Resolution& resolution, Vary vary) {
  const File& original = resolution.original ? *resolution.original : *resolution.file;
  reply_with_file(*request_, original, *resolution.file, now_, response_);
  if (response_.status >= 400) return response_;
  const ConfiguredFields& fields =
      add_site_fields(resolution.rules, resolution.file->media_type, vary);
  response_.add_fields(fields.caching);
  if (!fields.sets_lifetime) response_.add_fields(default_lifetime(resolution));
  if (response_.status == 200 && !resolution.dictionary.empty()) {
    response_.add_field("Use-As-Dictionary", resolution.dictionary);
  }
  if (response_.status != 304) {
    response_.add_fields(fields.describing);
    if (resolution.is_svgz) response_.add_fields(gzip_);
  }
  response_.bytes_per_second = resolution.rules->bandwidth;
  return finish();
}

/// Left to guess, a browser keeps a file for a tenth of its age (RFC 9111 §4.2.2), and goes on
/// running an old script for days after a deploy. And a shared cache would not check the guards.
const FieldBlock& ReplyWriter::default_lifetime(const Resolution& resolution) const {
  if (!resolution.is_immutable) return no_cache_;
  return gate_.has_checked_client() ? private_year_ : year_;
}

Response& ReplyWriter::error(const Error& error, const Rules* rules, Vary vary, const File* page) {
  if (error.status == 405) response_.add_field("Allow", allowed_methods);
  if (!error.challenge.empty()) response_.add_field("WWW-Authenticate", error.challenge);
  response_.add_fields(no_store_);
  // No cache may keep an error, so this choice needs no Vary.
  const bool is_for_browser = weight_of_name(request_->accept, "text/html") > 0;
  const std::string_view own_type = is_for_browser ? html : plain_text;
  const std::string_view type = page != nullptr ? page->media_type : own_type;
  add_site_fields(rules, type, vary, error);
  if (page == nullptr) {
    return finish_with_text(error.status, is_for_browser ? error_page(error.status) : "", type);
  }
  // Whole, and without validators: conditions and ranges are about the file that was asked for.
  response_.status = error.status;
  response_.body.push_back({page->content, 0, page->size});
  response_.add_field("Content-Type", type);
  response_.add_field("Content-Length", page->size);
  return finish();
}

Response& ReplyWriter::answer(std::string_view location, const Rules& rules) {
  if (!location.empty()) response_.add_field("Location", location);
  if (request_->method == Method::options) response_.add_field("Allow", allowed_methods);
  const std::string& body = rules.answer->body;
  const std::string_view type =
      !body.empty() && !rules.media_type.empty() ? rules.media_type : plain_text;
  response_.add_fields(add_site_fields(&rules, type, {}).caching);
  return finish_with_text(rules.answer->status, body, type);
}

/// Only the backend knows what its reply is, so its own fields win over those of the config.
Response& ReplyWriter::relayed(Relay& relay, const Rules& rules) {
  const Relay::Head& head = *relay.head();
  const ConfiguredFields& fields =
      rules.fields_for(rules.type_in_routes(value_in(head, "content-type").value_or("")));
  for (const auto& [name, value] : head.fields) {
    const auto is_it = [own = name](std::string_view other) {
      return equals_ignoring_case(own, other);
    };
    if (std::ranges::none_of(fields.removed, is_it)) response_.add_field(name, value);
  }
  add_unless_sent(fields.general, head, response_);
  add_unless_sent(fields.guarded, head, response_);
  if (head.status < 400) add_unless_sent(fields.caching, head, response_);
  response_.add_fields(fields.vary({}));
  if (head.length) response_.add_field("Content-Length", *head.length);
  response_.status = head.status;
  response_.relay = head.has_body ? &relay : nullptr;
  response_.bytes_per_second = rules.bandwidth;
  return response_;
}

Response& ReplyWriter::options(const Rules& rules) {
  response_.add_field("Allow", allowed_methods);
  response_.add_fields(add_site_fields(&rules, plain_text, {}).caching);
  return finish_with_text(204);
}

Response& ReplyWriter::redirect(int status, std::string_view location, const Rules* rules) {
  response_.add_field("Location", location);
  add_site_fields(rules, plain_text, {});
  return finish_with_text(status);
}

Response& ReplyWriter::text(int status, std::string body, std::string_view media_type) {
  response_.add_fields(no_store_);
  return finish_with_text(status, std::move(body), media_type);
}

const ConfiguredFields& ReplyWriter::add_site_fields(const Rules* rules,
                                                     std::string_view media_type, Vary vary,
                                                     const Error& error) {
  static const ConfiguredFields outside_sites(default_headers());
  const ConfiguredFields& fields = rules != nullptr ? rules->fields_for(media_type) : outside_sites;
  response_.add_fields(fields.general);
  if (gate_.has_admitted()) response_.add_fields(fields.guarded);
  response_.add_fields(fields.vary(vary));
  // Retry-After may come only once. A rate limit knows the time best, and after it the config.
  if (error.retry_after > 0s) {
    const auto seconds = std::chrono::ceil<std::chrono::seconds>(error.retry_after).count();
    response_.add_field("Retry-After", static_cast<std::uint64_t>(seconds));
  } else if (fields.retry_after) {
    response_.add_fields(*fields.retry_after);
  } else if (error.status == 503) {
    response_.add_field("Retry-After", "1");
  }
  return fields;
}

Response& ReplyWriter::finish_with_text(int status, std::string body, std::string_view media_type) {
  response_.status = status;
  if (status == 204) return finish();
  if (body.empty() && status != 205) body = fmt::format("{} {}\n", status, reason_phrase(status));
  response_.add_field("Content-Type", media_type.empty() ? plain_text : media_type);
  response_.add_field("Content-Length", body.size());
  response_.body.push_back(make_piece(std::move(body)));
  return finish();
}

Response& ReplyWriter::finish() {
  if (request_->method == Method::head) response_.body.clear();
  return response_;
}

}  // namespace baton::http
