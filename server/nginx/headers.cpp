#include "server/nginx/headers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/http_values.hpp"
#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr std::string_view usual_extensions =
    "html css js json xml txt md csv pdf png jpg gif webp avif svg ico woff woff2 ttf otf eot mp3 "
    "mp4 webm wasm zip rss atom webmanifest";

/// baton acts on these, or keeps them from errors by itself, so they need no `always`.
constexpr std::string_view about_file =
    "content-type content-encoding cache-control expires vary x-content-type-options";

std::string essence(std::string_view type) {
  return lower_case(trim(take_until(type, ';')));
}

std::string cache_control_of(const std::string& time) {
  if (time == "off" || time.empty()) return "";
  if (time == "modified" || time.starts_with('@')) {
    throw Untranslatable("baton's lifetimes count from the time of the request");
  }
  if (time == "epoch" || time.starts_with('-')) return "no-cache";
  const std::string span = time == "max" ? "10y" : time.substr(time.starts_with('+') ? 1 : 0);
  return fmt::format("max-age={}", read_seconds(span));
}

/// Values of one name are joined, as RFC 9110 §5.3 allows for all fields but Set-Cookie.
void add(Headers& headers, const std::string& name, std::string value, bool is_always = true) {
  value = trim(value);
  const std::string lower = lower_case(name);
  if (value.empty() && is_among(lower, "etag last-modified")) {
    throw Untranslatable("baton always sends this header");
  }
  if (value.empty()) return;
  accepted(config::as_header, value, name);
  is_always |= is_among(lower, about_file);
  const auto same = std::ranges::find_if(
      headers, [&](const Header& header) { return equals_ignoring_case(header.name, name); });
  if (same == headers.end()) return headers.push_back({name, value, is_always});
  if (is_among(lower, "set-cookie content-type")) {
    throw Untranslatable("baton can send this header only once");
  }
  if (same->value != value) same->value += ", " + value;
  same->is_always &= is_always;
}

/// As nginx would send it, which is what a map sees.
std::string with_charset(const std::string& type, const Scope& scope) {
  const Directive* charset = scope.find("charset");
  if (charset == nullptr || charset->arg(0) == "off") return type;
  const Directive* types = scope.find("charset_types");
  const bool has_it =
      types != nullptr
          ? types->has_arg(type) || types->has_arg("*")
          : is_among(type, "text/xml text/plain application/javascript application/rss+xml");
  return has_it || type == "text/html" ? type + "; charset=" + charset->arg(0) : type;
}

Headers headers_for(const std::string& type, State state) {
  state.variables["sent_http_content_type"] = literal(with_charset(type, state.scope));
  Headers headers;
  if (const Directive* expires = state.scope.find("expires")) {
    state.report().attempt(*expires, [&] {
      add(headers, "Cache-Control", cache_control_of(state.constant(expires->arg(0))));
    });
  }
  for (const Directive* header : state.scope.all("add_header")) {
    const std::string& name = header->arg(0);
    const std::string& value = header->arg(1);
    // baton sends these by itself.
    if ((equals_ignoring_case(name, "Accept-Ranges") && value == "bytes") ||
        (equals_ignoring_case(name, "Alt-Svc") && value.starts_with("h3"))) {
      continue;
    }
    state.report().attempt(
        *header, [&] { add(headers, name, state.constant(value), header->args.size() > 2); });
  }
  return headers;
}

const Directive* first_with_variable(const Scope& scope) {
  for (const char* name : {"expires", "add_header"}) {
    for (const Directive* directive : scope.all(name)) {
      if (contains(directive->arg(directive->name == "expires" ? 0 : 1), '$')) return directive;
    }
  }
  return nullptr;
}

bool is_stock(const Directive& types) {
  return types.file->ends_with("mime.types");
}

/// What a `types` block outside locations does to baton's table. nginx's stock file only fills
/// gaps.
void read_types(const Directive& types, std::map<std::string, std::string>& added,
                Context& context) {
  for (const Directive& line : types.children) {
    for (const std::string& extension : line.args) {
      const std::string name = "a." + extension;
      if (essence(context.media_types.of(name)) != essence(line.name) &&
          !(is_stock(types) && context.media_types.knows(name))) {
        context.report.attempt(line, [&] {
          added[lower_case(extension)] = accepted(config::as_media_type, line.name, extension);
          context.media_types.add(extension, line.name);
        });
      }
      context.nginx_types.try_emplace(essence(context.media_types.of(name)), line.name);
    }
  }
}

void add_location_type(Route& route, const Directive& line, Context& context) {
  std::string extensions;
  for (const std::string& extension : line.args) {
    extensions += (extensions.empty() ? "" : "|") + regex_escaped(extension);
  }
  Overlay overlay{&line, {}, context.patterns.compile("\\.(" + extensions + ")$", true)};
  add(overlay.headers, "Content-Type", line.name);
  route.overlays.push_back(std::move(overlay));
}

}  // namespace

bool has_usual_extension(std::string_view name) {
  return contains(name, '.') && is_among(name.substr(name.rfind('.') + 1), usual_extensions);
}

const Header* find_header(const Headers& headers, std::string_view name) {
  for (const Header& header : headers) {
    if (equals_ignoring_case(header.name, name)) return &header;
  }
  return nullptr;
}

Headers changes_to(const Headers& base, const Headers& wanted, bool is_for_files) {
  Headers changes;
  for (const Header& header : wanted) {
    if (std::ranges::count(base, header) == 0) changes.push_back(header);
  }
  for (const Header& header : base) {
    // An empty value would take away baton's own default too.
    const std::string name = lower_case(header.name);
    const char* usual = is_for_files && name == "cache-control" ? "no-cache"
                        : name == "x-content-type-options"      ? "nosniff"
                                                                : "";
    if (find_header(wanted, name) == nullptr && header.value != usual) {
      changes.push_back({header.name, usual, header.is_always});
    }
  }
  return changes;
}

void add_headers(Route& route, const State& state, const std::string& type) {
  route.headers = headers_for(type, state);
  const Directive* origin = first_with_variable(state.scope);
  if (origin == nullptr || route.outcome != Outcome::files) return;
  for (const auto& [own_type, nginx_type] : state.context->nginx_types) {
    const Headers changes = changes_to(route.headers, headers_for(nginx_type, state), true);
    if (changes.empty() || find_header(changes, "Content-Type") != nullptr ||
        find_header(changes, "Content-Encoding") != nullptr) {
      continue;
    }
    auto overlay = std::ranges::find(route.overlays, changes, &Overlay::headers);
    if (overlay == route.overlays.end()) {
      overlay = route.overlays.insert(overlay, {.origin = origin, .headers = changes});
    }
    overlay->types.push_back(own_type);
  }
}

std::string default_type_of(const State& state) {
  const Directive* type = state.scope.find("default_type");
  return type != nullptr ? type->arg(0) : state.context->default_type;
}

void add_media_types(Route& route, const State& state) {
  const Scope& scope = state.scope;
  Report& report = state.report();
  const Directive* type = scope.find("default_type");
  report.attempt(type != nullptr ? *type : route.origin(), [&] {
    route.default_type = accepted(config::as_default_type, default_type_of(state));
  });
  const Directive* charset = scope.find("charset");
  if (charset != nullptr && !is_among(lower_case(charset->arg(0)), "utf-8 utf8 off")) {
    report.stop(*charset, "baton names only UTF-8 by itself; set Content-Type in `headers`");
  }
  // A `types` block replaces the whole table.
  bool replaces_table = !scope.location_types.empty();
  for (const Directive* types : scope.location_types) {
    replaces_table &= !is_stock(*types);
    for (const Directive& line : types->children) {
      if (is_stock(*types)) break;
      report.attempt(line, [&] { add_location_type(route, line, *state.context); });
    }
  }
  if (find_header(route.headers, "Content-Type") != nullptr) return;
  if (replaces_table) {
    add(route.headers, "Content-Type", type != nullptr ? route.default_type : "text/plain");
  } else if (route.origins.size() > 1 && !children_named(route.origin(), "default_type").empty()) {
    report.differs(*type,
                   "baton knows more extensions than nginx, such as .gz, and keeps its types for "
                   "them; to override those, set Content-Type in `headers`");
  }
}

Node read_media_types(const Directive& http, Context& context) {
  std::map<std::string, std::string> added;
  for (const Directive* types : children_named(http, "types")) read_types(*types, added, context);
  const Directives servers = children_named(http, "server");
  for (const Directive* server : servers) {
    for (const Directive* types : children_named(*server, "types")) {
      read_types(*types, added, context);
      if (servers.size() > 1 && !is_stock(*types)) {
        context.report.differs(*types, "these media types apply to all sites");
      }
    }
  }
  // A server file has no table, but its maps still need types to be worked out for.
  for (std::string_view rest = usual_extensions; !rest.empty();) {
    const std::string name = "a." + std::string(take_until(rest, ' '));
    const std::string type = essence(context.media_types.of(name));
    context.nginx_types.try_emplace(type, name == "a.js" ? "application/javascript" : type);
  }
  std::erase_if(context.nginx_types, [](const auto& entry) { return contains(entry.first, '*'); });
  Node table;
  for (const auto& [extension, type] : added) put(table, extension, type);
  return table;
}

}  // namespace baton::nginx
