#include "config/http_values.hpp"

#include <idn2.h>

#include <algorithm>
#include <array>

#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

/// These describe the message or the connection, so only baton can get them right.
constexpr auto reserved_headers = std::to_array<std::string_view>(
    {"accept-ranges", "allow", "connection", "content-length", "content-range", "date", "etag",
     "keep-alive", "last-modified", "location", "proxy-connection", "te", "trailer",
     "transfer-encoding", "upgrade", "www-authenticate"});

bool is_media_type(std::string_view text) {
  std::string_view essence = trim(take_until(text, ';'));
  return is_token(take_until(essence, '/')) && is_token(essence);
}

bool is_off(const Node& node) {
  return is_false(node) || trim(node.text) == "off";
}

/// Whether `path` is normalised, and is not that of a folder.
bool is_file_path(const std::string& path) {
  const std::string closed = path + "/";
  return path.starts_with('/') && std::none_of(path.begin(), path.end(), is_control) &&
         closed.find("//") == closed.npos && closed.find("/./") == closed.npos &&
         closed.find("/../") == closed.npos;
}

/// The xn-- form of a name, which is what browsers send (UTS 46, non-transitional).
std::string to_ascii_name(const std::string& name) {
  if (std::all_of(name.begin(), name.end(), is_ascii) || contains(name, '\0')) return name;
  const std::string wildcard = name.starts_with("*.") ? "*." : "";
  char* converted = nullptr;
  const int result = idn2_to_ascii_8z(name.c_str() + wildcard.size(), &converted,
                                      IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
  const std::unique_ptr<char, decltype(&idn2_free)> owner(converted, idn2_free);
  if (result != IDN2_OK) {
    throw std::invalid_argument(std::string("this name has no xn-- form: ") +
                                idn2_strerror(result));
  }
  return wildcard + converted;
}

/// Other servers' variables would be sent as they are.
void refuse_foreign_variables(std::string_view text) {
  constexpr auto spellings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"$host", "{host}"},
      {"$http_host", "{host}"},
      {"$server_name", "{host}"},
      {"$request_uri", "{path}, and the query is kept"},
      {"$uri", "{path}"},
      {"$scheme", "http or https"},
      {"$args", "nothing: the query is kept"},
      {"$1", "{1}, with a regex"},
      {"$2", "{2}, with a regex"},
      {":splat", "{rest}, with ** in the path"},
  });
  for (const auto& [foreign, own] : spellings) {
    if (text.find(foreign) == text.npos) continue;
    throw std::invalid_argument(fmt::format("in place of {}, write {}", foreign, own));
  }
}

}  // namespace

std::string as_file_name(Node& node) {
  std::string name = as_text(node);
  if (name.empty() || name == "." || name == ".." || contains(name, '/')) {
    throw std::invalid_argument(R"(expected a file name without a folder, such as "index.html")");
  }
  return name;
}

Host as_host(Node& node) {
  std::string name = to_ascii_name(lower_case(trim(as_text(node))));
  if (name == "_") throw std::invalid_argument("leave hosts out to take every other name");
  if (name.ends_with('.')) name.pop_back();
  const std::string_view base = std::string_view(name).substr(name.starts_with("*.") ? 2 : 0);
  const bool is_v6 = name.starts_with('[') && name.ends_with(']') &&
                     IpAddress::parse(name.substr(1, name.size() - 2));
  const bool is_name = !base.empty() && !base.starts_with('.') && base.find("..") == base.npos &&
                       std::all_of(base.begin(), base.end(), is_host_character);
  if (!is_v6 && !is_name) {
    throw std::invalid_argument(
        R"(expected a name such as "example.com" or "*.example.com", with no scheme or port; )"
        "a site without hosts takes every other name");
  }
  return {name, node.where};
}

Cidr as_cidr(Node& node) {
  return Cidr::parse(trim(as_text(node)));
}

std::string as_field_value(Node& node) {
  std::string value(trim(as_text(node)));
  if (!is_one_line(value)) {
    throw std::invalid_argument("a header's value cannot hold a line break or control character");
  }
  return value;
}

Header as_header(Node& entry) {
  if (!is_token(entry.key)) throw std::invalid_argument(quote(entry.key) + " is no header name");
  const std::string name = lower_case(entry.key);
  if (std::count(reserved_headers.begin(), reserved_headers.end(), name) > 0) {
    throw std::invalid_argument("baton sets " + entry.key + " itself");
  }
  Header header{entry.key, as_field_value(entry), name == "set-cookie"};
  if (name == "content-type" && !header.value.empty() && !is_media_type(header.value)) {
    throw std::invalid_argument(R"(expected a media type, such as "application/json")");
  }
  return header;
}

std::pair<int, std::string> as_error_page(Node& entry) {
  const std::uint64_t status = parse_number(entry.key).value_or(0);
  const std::string page(trim(as_text(entry)));
  if (status < 400 || status > 599) {
    throw std::invalid_argument("each key is a status from 400 to 599, not " + quote(entry.key));
  }
  if (!page.empty() && !is_file_path(page)) {
    throw std::invalid_argument(R"(expected the path of a file in the site, such as "/404.html")");
  }
  return {static_cast<int>(status), page};
}

std::pair<std::string, std::string> as_media_type(Node& entry) {
  const std::string extension = entry.key.substr(entry.key.starts_with('.') ? 1 : 0);
  const std::string type = as_field_value(entry);
  if (extension.empty() || extension.find_first_of("./* ") != extension.npos ||
      !is_media_type(type)) {
    throw std::invalid_argument(R"(expected an extension and a type: gpx = "application/gpx+xml")");
  }
  return {extension, type};
}

std::string as_type_pattern(Node& node) {
  std::string type = lower_case(trim(as_text(node)));
  const bool is_well_formed = is_media_type(type) && !contains(type, ';');
  if (type.ends_with("/*")) type.pop_back();
  if (!is_well_formed || contains(type, '*')) {
    throw std::invalid_argument(R"(expected a media type, such as "text/html" or "image/*")");
  }
  return type;
}

std::string as_redirect(Node& node) {
  if (is_false(node)) return {};
  std::string url = as_field_value(node);
  refuse_foreign_variables(url);
  const std::size_t scheme_end = url.find("://");
  const bool is_absolute = scheme_end != url.npos && is_token(url.substr(0, scheme_end));
  const std::size_t host_start = is_absolute ? scheme_end + 3 : 0;
  const std::size_t path_start = std::min(url.find('/', host_start), url.find("{path}"));
  if ((!is_absolute && (path_start != 0 || url.starts_with("//"))) || contains(url, ' ')) {
    throw std::invalid_argument(
        R"(expected a URL or a path, such as "/new/{rest}", without spaces)");
  }
  // A placeholder before the path would let a client choose the host.
  for (std::size_t at = url.find('{'); at < path_start; at = url.find('{', at + 1)) {
    if (url.compare(at, 6, "{host}") == 0) continue;
    throw std::invalid_argument("{rest} and captures must follow a slash after the host");
  }
  return url;
}

std::string as_try(Node& node) {
  std::string path(trim(as_text(node)));
  refuse_foreign_variables(path);
  if (!is_file_path((path.starts_with("{path}") ? "/" : "") + path +
                    (path.ends_with('/') ? "index" : ""))) {
    throw std::invalid_argument(
        R"(expected a path in the site, such as "{path}.html" or "/index.html"; 404 comes last by itself)");
  }
  return path;
}

std::string as_variant(Node& node) {
  std::string extension = lower_case(trim(as_text(node)));
  if (extension.starts_with('.')) extension.erase(0, 1);
  if (extension.empty() || !std::all_of(extension.begin(), extension.end(), is_alphanumeric)) {
    throw std::invalid_argument(R"(expected an image format, such as "avif" or "webp")");
  }
  return extension;
}

std::string as_default_type(Node& node) {
  const std::string type = as_field_value(node);
  if (!is_media_type(type)) {
    throw std::invalid_argument(R"(expected a media type, such as "text/plain")");
  }
  return type.starts_with("text/") && !contains(type, ';') ? type + "; charset=utf-8" : type;
}

Condition as_condition(Node& entry) {
  if (!is_token(entry.key)) throw std::invalid_argument(quote(entry.key) + " is no header name");
  return {entry.key, Regex(as_text(entry))};
}

int as_status(Node& node) {
  const int status = is_false(node) ? 0 : static_cast<int>(as_integer(node, 200, 599));
  if (status == 444) {
    throw std::invalid_argument("only nginx takes 444 to mean no reply; write status = 403");
  }
  return status;
}

Spa as_spa(Node& node) {
  const std::string page(trim(node.text));
  if (is_file_path(page)) return {true, page};
  try {
    return {as_boolean(node)};
  } catch (const std::invalid_argument&) {
    throw std::invalid_argument(
        R"(expected true, false or the path of a file in the site, such as "/200.html")");
  }
}

Rate as_rate(Node& node) {
  if (is_off(node)) return {};
  std::string_view unit = node.text;
  const std::uint64_t count = parse_number(trim(take_until(unit, '/'))).value_or(0);
  unit = trim(unit);
  const Duration period = unit == "s" ? 1s : unit == "m" ? 1min : unit == "h" ? 1h : 0s;
  if (count == 0 || count > 10'000'000 || period == 0s) {
    throw std::invalid_argument(R"(expected "off" or a rate such as "20/s", per s, m or h)");
  }
  return {count, period};
}

std::uint64_t as_bandwidth(Node& node) {
  if (is_off(node)) return 0;
  const std::string_view text = trim(node.text);
  if (!text.ends_with("/s")) {
    throw std::invalid_argument(R"(expected "off" or a size per second, such as "10MiB/s")");
  }
  Node size = string_node(std::string(text.substr(0, text.size() - 2)));
  return size_between("1KiB", "1024GiB")(size);
}

}  // namespace baton::config
