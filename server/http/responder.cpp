#include "server/http/responder.hpp"

#include "server/http/date.hpp"
#include "server/http/file_reply.hpp"

namespace baton::http {
namespace {

constexpr std::string_view allowed_methods = "GET, HEAD, OPTIONS";

int status_for(Found::Kind kind) {
  if (kind == Found::Kind::forbidden) return 403;
  if (kind == Found::Kind::unavailable) return 503;
  return kind == Found::Kind::failed ? 500 : 404;
}

}  // namespace

Response* Responder::respond(const Request& request, const config::Site& site, std::time_t now,
                             Wait& wait) {
  begin(now);
  if (!decide(request, site, wait)) return nullptr;
  finish(request);
  return &response_;
}

Response& Responder::refuse(const Request& request, int status, std::time_t now) {
  begin(now);
  send_status(status);
  finish(request);
  return response_;
}

void Responder::begin(std::time_t now) {
  if (now != now_) {
    now_ = now;
    common_fields_ = "Date: " + format_date(now) + "\r\nX-Content-Type-Options: nosniff\r\n";
  }
  response_.fields = common_fields_;
  response_.body.clear();
}

void Responder::finish(const Request& request) {
  if (request.method == Method::head) response_.body.clear();
}

bool Responder::decide(const Request& request, const config::Site& site, Wait& wait) {
  const TargetError error = parse_target(request.target, target_);
  if (request.method == Method::other) {
    send_status(405);
  } else if (request.method == Method::options &&
             (request.target == "*" || error == TargetError::none)) {
    response_.status = 204;
    response_.add_field("Allow", allowed_methods);
  } else if (error == TargetError::malformed) {
    send_status(400);
  } else if (error == TargetError::encoded_slash || (!site.hidden && is_hidden(target_.path))) {
    send_status(404);
  } else {
    const Found found = target_.path.ends_with('/') ? find_index(site, wait)
                                                    : files_.find(site.root, target_.path, wait);
    if (found.kind == Found::Kind::not_yet) return false;
    if (found.kind == Found::Kind::file) {
      send_file(request, *found.file);
    } else if (found.kind == Found::Kind::folder) {
      response_.add_field("Location", encode_path(target_.path).append("/").append(target_.query));
      send_status(301);
    } else {
      send_status(status_for(found.kind));
    }
  }
  return true;
}

Found Responder::find_index(const config::Site& site, Wait& wait) {
  for (const std::string& name : site.index) {
    Found found = files_.find(site.root, index_path_.assign(target_.path).append(name), wait);
    if (found.kind != Found::Kind::missing && found.kind != Found::Kind::folder) return found;
  }
  return {};
}

void Responder::send_file(const Request& request, const File& file) {
  reply_with_file(request, file, now_, response_);
  if (response_.status >= 400) {
    send_status(response_.status);
  } else if (file.is_html()) {
    response_.add_field("Cache-Control", "no-cache");
  }
}

void Responder::send_status(int status) {
  response_.status = status;
  if (status == 405) response_.add_field("Allow", allowed_methods);
  if (status == 503) response_.add_field("Retry-After", "1");
  if (status >= 400) response_.add_field("Cache-Control", "no-store");
  response_.body.push_back(make_piece(fmt::format("{} {}\n", status, reason_phrase(status))));
  response_.add_field("Content-Type", "text/plain; charset=utf-8");
  response_.add_field("Content-Length", response_.body_size());
}

}  // namespace baton::http
