#include "server/protocol/http1/head.hpp"

#include <llhttp.h>

#include <algorithm>

#include "core/text.hpp"
#include "server/http/target.hpp"

namespace baton::protocol::http1 {
namespace {

/// llhttp also takes HTTP/0.9, HTTP/2.0 and RTSP lines.
int check_version(std::string_view line) {
  if (line.ends_with(" HTTP/1.1") || line.ends_with(" HTTP/1.0")) return 0;
  const std::string_view version = line.substr(line.rfind(' ') + 1);
  const bool well_formed = version.size() == 8 && version.starts_with("HTTP/") &&
                           is_digit(version[5]) && version[6] == '.' && is_digit(version[7]);
  return well_formed ? 505 : 400;
}

/// The head is parsed in one call, so llhttp reports each name and value in one piece.
struct Parse {
  http::Request& request;
  Framing framing;
  std::string_view name;
  std::string_view value;
  std::string_view transfer_coding;
  bool has_length = false;
  bool expects = false;
  bool complete = false;

  void take_field() {
    const std::string_view trimmed = trim(http::was_sent(value) ? value : "");
    if (equals_ignoring_case(name, "transfer-encoding")) transfer_coding = trimmed;
    if (equals_ignoring_case(name, "content-length")) has_length = true;
    if (equals_ignoring_case(name, "expect")) expects = true;
    request.add_field(name, trimmed);
    value = {};
  }
};

Parse& state(llhttp_t* parser) {
  return *static_cast<Parse*>(parser->data);
}

constexpr llhttp_settings_t make_settings() {
  llhttp_settings_t settings{};
  settings.on_header_field = [](llhttp_t* parser, const char* at, std::size_t size) {
    state(parser).name = {at, size};
    return 0;
  };
  settings.on_header_value = [](llhttp_t* parser, const char* at, std::size_t size) {
    state(parser).value = {at, size};
    return 0;
  };
  settings.on_header_value_complete = [](llhttp_t* parser) {
    state(parser).take_field();
    return 0;
  };
  settings.on_headers_complete = [](llhttp_t* parser) {
    state(parser).complete = true;
    state(parser).framing.keep_alive = llhttp_should_keep_alive(parser) != 0;
    state(parser).framing.body_size = parser->content_length;
    return 0;
  };
  return settings;
}

constexpr llhttp_settings_t settings = make_settings();

/// RFC 9112 §3.2 and §6.1. Two Host fields are joined with a space, which no host has.
bool is_acceptable(const Parse& parse) {
  const http::Request& request = parse.request;
  const bool is_1_0 = request.version == "HTTP/1.0";
  if (http::was_sent(request.host) ? !http::is_valid_host(request.host) : !is_1_0) return false;
  if (!http::was_sent(parse.transfer_coding)) return true;
  const std::string_view last = parse.transfer_coding.substr(parse.transfer_coding.rfind(',') + 1);
  return !is_1_0 && !parse.has_length && equals_ignoring_case(trim(last), "chunked");
}

/// llhttp refuses a method that is not on its list, but a backend may know it. In strict mode it
/// also refuses raw UTF-8 in a target, which curl sends in queries. It is shown "POST" and "/"
/// then.
llhttp_errno_t execute(llhttp_t& parser, std::string_view head, const http::Request& request) {
  const auto replace = [&](std::string_view part, std::string_view stand_in) {
    const auto start = static_cast<std::size_t>(part.data() - head.data());
    llhttp_execute(&parser, head.data(), start);  // An error here is returned again below.
    llhttp_execute(&parser, stand_in.data(), stand_in.size());
    head.remove_prefix(start + part.size());
  };
  if (!request.has_known_method() && is_token(request.method_name)) {
    replace(request.method_name, "POST");
  }
  if (!std::ranges::all_of(request.target, is_ascii) &&
      std::ranges::none_of(request.target, is_control)) {
    replace(request.target, "/");
  }
  return llhttp_execute(&parser, head.data(), head.size());
}

}  // namespace

HeadScanner::Result HeadScanner::scan(std::string_view input, std::size_t max_size) {
  const Result result = next(input.substr(0, max_size), max_size);
  if (result.size != 0 || result.error != 0) *this = {};
  return result;
}

HeadScanner::Result HeadScanner::next(std::string_view input, std::size_t max_size) {
  // Something else, such as TLS, may never send a line break.
  if (!input.empty() && !is_token(input.substr(0, 1))) return {.error = 400};
  for (std::size_t end = input.find('\n', scanned_); end != input.npos;
       end = input.find('\n', line_start_)) {
    const bool is_bare = input[end - 1] != '\r';
    if (line_start_ == 0) has_bare_line_feeds_ = is_bare;
    if (is_bare != has_bare_line_feeds_) return {.error = 400};
    const std::string_view line = input.substr(line_start_, end - line_start_ - (is_bare ? 0 : 1));
    if (line.empty()) return {.size = end + 1, .has_bare_line_feeds = is_bare};
    if (line[0] == ' ' || line[0] == '\t' || line[0] == ':') return {.error = 400};
    if (const int error = line_start_ == 0 ? check_version(line) : 0) return {.error = error};
    line_start_ = end + 1;
  }
  scanned_ = input.size();
  if (input.size() < max_size) return {};
  return {.error = line_start_ == 0 ? 414 : 431};
}

std::string with_carriage_returns(std::string_view head) {
  std::string mended;
  while (!head.empty()) mended.append(take_until(head, '\n')).append("\r\n");
  return mended;
}

void split_request_line(std::string_view input, http::Request& request) {
  std::string_view line = take_line(input);
  request.set_method(take_until(line, ' '));
  request.target = take_until(line, ' ');
  request.version = line;
}

Framing parse_head(std::string_view head, http::Request& request) {
  split_request_line(head, request);
  if (request.target.empty() || request.version.size() != 8) return {.error = 400};
  Parse parse{request};
  llhttp_t parser;
  llhttp_init(&parser, HTTP_REQUEST, &settings);
  parser.data = &parse;
  // An offer to upgrade changes nothing until a backend takes it.
  const llhttp_errno_t result = execute(parser, head, request);
  if (result != HPE_OK && result != HPE_PAUSED_UPGRADE) return {.error = 400};
  if (!parse.complete || !is_acceptable(parse)) return {.error = 400};
  request.field_lines = head.substr(head.find('\n') + 1);
  Framing& framing = parse.framing;
  framing.is_chunked = http::was_sent(parse.transfer_coding);
  framing.expects_continue = parse.expects && request.version != "HTTP/1.0";  // RFC 9110 §10.1.1.
  // What follows a CONNECT is not HTTP.
  if (request.method_name == "CONNECT") framing.keep_alive = false;
  request.body_size = framing.is_chunked ? std::nullopt : std::optional(framing.body_size);
  return framing;
}

}  // namespace baton::protocol::http1
