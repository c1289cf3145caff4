#include "server/proxy/reply_parser.hpp"

#include <algorithm>
#include <cstring>

namespace baton::proxy {
namespace {

constexpr std::size_t max_reply_head_size = 128 * 1024;

// What llhttp's callback for the end of a head returns.
constexpr int expect_body = 0;
constexpr int expect_no_body = 1;

ReplyParser& parser_of(llhttp_t* parser) {
  return *static_cast<ReplyParser*>(parser->data);
}

}  // namespace

llhttp_settings_t ReplyParser::make_settings() {
  llhttp_settings_t settings{};
  settings.on_header_field =
      settings.on_header_value = [](llhttp_t* parser, const char* at, std::size_t size) {
        return parser_of(parser).add_to_field({at, size});
      };
  settings.on_header_field_complete = [](llhttp_t* parser) { return parser_of(parser).end_name(); };
  settings.on_header_value_complete = [](llhttp_t* parser) {
    return parser_of(parser).end_field();
  };
  settings.on_headers_complete = [](llhttp_t* parser) { return parser_of(parser).end_head(); };
  settings.on_body = [](llhttp_t* parser, const char* at, std::size_t size) {
    parser_of(parser).add_to_body(at, size);
    return 0;
  };
  settings.on_message_complete = [](llhttp_t* parser) { return parser_of(parser).end_message(); };
  return settings;
}

ReplyParser::ReplyParser(bool is_for_head, bool may_switch)
    : is_for_head_(is_for_head), may_switch_(may_switch) {
  static const llhttp_settings_t settings = make_settings();
  llhttp_init(&parser_, HTTP_RESPONSE, &settings);
  parser_.data = this;
}

ReplyParser::Result ReplyParser::read(std::span<char> bytes) {
  has_begun_ = true;
  const std::string_view input(bytes.data(), bytes.size());
  if (has_head_ && head_.is_tunnel()) return {input};
  body_ = {};
  const llhttp_errno_t result = llhttp_execute(&parser_, input.data(), input.size());
  // Interim replies and reason phrases are not kept, but must come to an end too.
  if (!has_head_) head_size_ += input.size();
  if (std::max(head_size_, fields_.total_size()) > max_reply_head_size) {
    return {.fault = "its head is over 128 KiB"};
  }
  const std::string_view body(body_.data(), body_.size());
  if (result == HPE_OK) return {body};
  if (result != HPE_PAUSED) {
    return {body, fault_.empty() ? llhttp_get_error_reason(&parser_) : fault_};
  }
  const std::string_view rest(llhttp_get_error_pos(&parser_), input.end());
  if (!rest.empty()) keeps_connection_ = false;
  return {head_.is_tunnel() ? rest : body};
}

/// llhttp never looks back, so the bytes that it has passed may be overwritten.
void ReplyParser::add_to_body(const char* at, std::size_t size) {
  if (body_.empty()) {
    body_ = {const_cast<char*>(at), size};
    return;
  }
  std::memmove(body_.data() + body_.size(), at, size);
  body_ = {body_.data(), body_.size() + size};
}

void ReplyParser::end_input() {
  if (has_head_ && (head_.is_tunnel() || llhttp_message_needs_eof(&parser_) != 0))
    has_ended_ = true;
}

// These three are also called for trailers, which are dropped.

int ReplyParser::add_to_field(std::string_view piece) {
  if (!has_head_) fields_.add(piece);
  return 0;
}

int ReplyParser::end_name() {
  if (!has_head_) fields_.end_name();
  return 0;
}

int ReplyParser::end_field() {
  if (!has_head_) fields_.end_field();
  return 0;
}

int ReplyParser::end_head() {
  const int status = head_.status = parser_.status_code;
  if (status / 100 == 1 && status != 101) {
    fields_.clear();
    return expect_no_body;
  }
  if (status < 100 || status > 599) return refuse("its status is not from 100 to 599");
  if (!fields_.fault().empty()) return refuse(fields_.fault());
  // Through a tunnel of any other kind, such as h2c, a client could get round the guards.
  if (head_.is_tunnel() && !(may_switch_ && fields_.upgrades_to_websocket())) {
    return refuse("it switches protocols unasked");
  }
  head_.fields = fields_.list();
  if ((parser_.flags & F_CONTENT_LENGTH) != 0 && status != 101 && status != 204)
    head_.length = parser_.content_length;
  head_.has_body = !is_for_head_ && status != 204 && status != 304 && head_.length != 0;
  has_head_ = true;
  return head_.has_body && status != 101 ? expect_body : expect_no_body;
}

int ReplyParser::end_message() {
  if (!has_head_) return 0;
  has_ended_ = !head_.is_tunnel();
  keeps_connection_ = has_ended_ && llhttp_should_keep_alive(&parser_) != 0;
  return HPE_PAUSED;
}

int ReplyParser::refuse(std::string_view fault) {
  fault_ = fault;
  return -1;
}

}  // namespace baton::proxy
