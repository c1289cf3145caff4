#include "server/nginx/headers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/http_values.hpp"
#include "core/text.hpp"
#include "server/nginx/guards.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {
namespace {

constexpr const char* type_variable = "sent_http_content_type";

std::string essence(std::string_view type) {
  return lower_case(trim(take_until(type, ';')));
}

std::string cache_control_of(const Directive& expires, const State& state, Context& context) {
  const std::string time = expand_constant(expires.arg(0), state, context);
  if (time == "off" || time.empty()) return "";
  if (time == "modified" || time.starts_with('@')) {
    throw Untranslatable("baton's lifetimes count from the time of the request");
  }
  context.report.differs(
      expires,
      "baton sends Cache-Control alone, without Expires, which caches then ignore anyway.");
  if (time == "epoch" || time.starts_with('-')) return "no-cache";
  return fmt::format(
      "max-age={}",
      read_seconds(time == "max" ? "10y" : time.substr(time.starts_with('+') ? 1 : 0)));
}

/// Values of one name are joined, as RFC 9110 §5.3 allows for all fields but Set-Cookie.
void add(Headers& headers, const std::string& name, std::string value) {
  value = trim(value);
  if (value.empty()) return;
  accepted(config::as_header, value, name);
  const auto same = std::find_if(headers.begin(), headers.end(), [&](const auto& header) {
    return equals_ignoring_case(header.first, name);
  });
  if (same == headers.end()) {
    headers.emplace_back(name, value);
  } else if (equals_ignoring_case(name, "Set-Cookie") ||
             equals_ignoring_case(name, "Content-Type")) {
    throw Untranslatable("baton can send this header only once");
  } else if (same->second != value) {
    same->second += ", " + value;
  }
}

Headers headers_of(const State& state, Context& context) {
  Headers headers;
  Report& report = context.report;
  if (const Directive* expires = state.scope.find("expires")) {
    report.attempt(*expires, [&] {
      add(headers, "Cache-Control", cache_control_of(*expires, state, context));
    });
  }
  for (const Directive* header : state.scope.all("add_header")) {
    context.spend(20 + headers.size());
    const std::string& name = header->arg(0);
    if (equals_ignoring_case(name, "Accept-Ranges") && header->arg(1) == "bytes") {
      report.drop(*header);
    } else if (equals_ignoring_case(name, "Alt-Svc") && header->arg(1).starts_with("h3")) {
      report.differs(*header, "baton has no HTTP/3. Clients will use HTTP/2.");
    } else {
      report.attempt(*header,
                     [&] { add(headers, name, expand_constant(header->arg(1), state, context)); });
    }
  }
  return headers;
}

/// As nginx would send it, which is what a map sees.
std::string with_charset(const std::string& type, const Scope& scope) {
  const Directive* charset = scope.find("charset");
  if (charset == nullptr || charset->arg(0) == "off") return type;
  static const Directive usual{.args = {"text/xml", "text/plain", "text/vnd.wap.wml",
                                        "application/javascript", "application/rss+xml"}};
  const Directive* types = scope.find("charset_types");
  if (types == nullptr) types = &usual;
  const bool has_it = type == "text/html" || types->has_arg(type) || types->has_arg("*");
  return has_it ? type + "; charset=" + charset->arg(0) : type;
}

Headers headers_for(const std::string& type, State state, Context& context) {
  state.variables[type_variable] = literal(with_charset(type, state.scope));
  return headers_of(state, context);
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

/// What a `types` block outside locations does to baton's table.
void read_types(const Directive& types, Headers& added, Context& context) {
  std::string kept;
  for (const Directive& line : types.children) {
    for (const std::string& extension : line.args) {
      const std::string name = "a." + extension;
      const bool is_known = context.media_types.knows(name);
      const bool differs = essence(context.media_types.of(name)) != essence(line.name);
      if (differs && is_known && is_stock(types)) {
        kept += (kept.empty() ? "" : ", ") + extension;
      } else if (differs) {
        context.report.attempt(line, [&] {
          accepted(config::as_media_type, line.name, extension);
          added.emplace_back(lower_case(extension), line.name);
          context.media_types.add(extension, line.name);
        });
      }
      context.nginx_types.try_emplace(essence(context.media_types.of(name)), line.name);
    }
  }
  if (kept.empty()) return;
  context.report.differs(
      types,
      fmt::format("baton keeps its own media types for {}. Set `media_types` to change them.",
                  kept));
}

void add_location_type(Route& route, const Directive& line, Context& context) {
  std::string extensions;
  for (const std::string& extension : line.args)
    extensions += (extensions.empty() ? "" : "|") + regex_escaped(extension);
  Overlay overlay{&line, {}, context.patterns.compile("\\.(" + extensions + ")$", true)};
  add(overlay.headers, "Content-Type", line.name);
  route.overlays.push_back(std::move(overlay));
}

/// baton acts on these, or keeps them from errors by itself.
bool is_about_file(std::string_view name) {
  return name == "content-type" || name == "content-encoding" || name == "cache-control" ||
         name == "expires" || name == "vary" || name == "x-content-type-options";
}

/// Takes the headers of those names out of `headers`.
Headers take_guarded(Headers& headers, const std::set<std::string>& names) {
  const auto first = std::stable_partition(headers.begin(), headers.end(), [&](const auto& header) {
    const std::string name = lower_case(header.first);
    return !names.contains(name) || is_about_file(name);
  });
  Headers guarded(first, headers.end());
  headers.erase(first, headers.end());
  return guarded;
}

}  // namespace

const std::string* find_header(const Headers& headers, std::string_view name) {
  for (const auto& header : headers) {
    if (equals_ignoring_case(header.first, name)) return &header.second;
  }
  return nullptr;
}

Headers changes_to(const Headers& base, const Headers& wanted, bool is_for_files) {
  Headers changes;
  for (const auto& [name, value] : wanted) {
    const std::string* known = find_header(base, name);
    if (known == nullptr || *known != value) changes.emplace_back(name, value);
  }
  for (const auto& [name, value] : base) {
    if (find_header(wanted, name) != nullptr) continue;
    // An empty value would take away baton's own default too.
    const bool is_caching = is_for_files && equals_ignoring_case(name, "Cache-Control");
    const char* usual = is_caching                                             ? "no-cache"
                        : equals_ignoring_case(name, "X-Content-Type-Options") ? "nosniff"
                                                                               : "";
    if (value != usual) changes.emplace_back(name, usual);
  }
  return changes;
}

bool maps_media_type(const std::string& variable, const Context& context) {
  return context.maps.at(variable).source == std::string("$") + type_variable;
}

void add_headers(Route& route, const State& state, const std::string& type, Context& context) {
  route.headers = headers_for(type, state, context);
  for (const Directive* header : state.scope.all("add_header")) {
    if (header->args.size() < 3) route.not_always.insert(lower_case(header->arg(0)));
  }
  const Directive* origin = first_with_variable(state.scope);
  if (origin == nullptr || route.kind == Route::Kind::answer) return;
  for (const auto& [own_type, nginx_type] : context.nginx_types) {
    context.spend(100);
    Headers changes = changes_to(route.headers, headers_for(nginx_type, state, context), true);
    if (changes.empty() || find_header(changes, "Content-Type") != nullptr ||
        find_header(changes, "Content-Encoding") != nullptr)
      continue;
    auto overlay = std::find_if(route.overlays.begin(), route.overlays.end(),
                                [&](const Overlay& each) { return each.headers == changes; });
    if (overlay == route.overlays.end())
      overlay = route.overlays.insert(overlay, {.origin = origin, .headers = std::move(changes)});
    overlay->types.push_back(own_type);
    context.report.differs(*origin,
                           "Headers that depend on the media type were worked out for the types "
                           "that nginx knows. Other types get those of the default type, and the "
                           "redirect from a folder those of text/plain.");
  }
}

void keep_headers_from_refusals(Routes& routes) {
  const auto can_refuse = [](const Route& route) {
    return route.kind == Route::Kind::refusal || route.is_internal() || has_access_rules(route) ||
           (route.kind == Route::Kind::files && !route.has("rate", "\"off\""));
  };
  if (std::none_of(routes.begin(), routes.end(), can_refuse)) return;
  for (Route& route : routes) {
    route.guarded_headers = take_guarded(route.headers, route.not_always);
    for (Overlay& overlay : route.overlays)
      overlay.guarded_headers = take_guarded(overlay.headers, route.not_always);
  }
}

void add_media_types(Route& route, const State& state, Context& context) {
  const Scope& scope = state.scope;
  Report& report = context.report;
  route.set("default_type", "\"application/octet-stream\"");
  const Directive* fallback = scope.find("default_type");
  if (fallback != nullptr && !report.attempt(*fallback, [&] {
        route.set("default_type", toml_string(accepted(config::as_default_type, fallback->arg(0))));
      })) {
    fallback = nullptr;
  }
  if (const Directive* charset = scope.find("charset"); charset != nullptr) {
    if (scope.is("charset", "utf-8") || scope.is("charset", "utf8") || scope.is("charset", "off")) {
      report.drop(*charset);
    } else {
      report.stop(*charset, "baton names only UTF-8 by itself; set Content-Type in `headers`");
    }
  }
  // A `types` block replaces the whole table.
  bool replaces_table = !scope.location_types.empty();
  for (const Directive* types : scope.location_types) {
    replaces_table &= !is_stock(*types);
    for (const Directive& line : types->children) {
      context.spend(20);
      if (!is_stock(*types)) report.attempt(line, [&] { add_location_type(route, line, context); });
    }
  }
  if (replaces_table && find_header(route.headers, "Content-Type") == nullptr) {
    add(route.headers, "Content-Type", fallback != nullptr ? fallback->arg(0) : "text/plain");
  }
}

Headers read_media_types(const Directive& http, Context& context) {
  Headers added;
  for (const Directive* types : children_named(http, "types")) read_types(*types, added, context);
  const Directives servers = children_named(http, "server");
  for (const Directive* server : servers) {
    for (const Directive* types : children_named(*server, "types")) {
      const std::size_t before = added.size();
      read_types(*types, added, context);
      if (added.size() > before && servers.size() > 1)
        context.report.differs(*types, "These media types apply to all sites.");
    }
  }
  // A server file has no table, but its maps still need types to be worked out for.
  for (std::string_view rest =
           "html css js json xml txt md csv pdf png jpg gif webp avif svg ico woff woff2 ttf otf "
           "eot mp3 mp4 webm wasm zip rss atom webmanifest";
       !rest.empty();) {
    const std::string type =
        essence(context.media_types.of("a." + std::string(take_until(rest, ' '))));
    context.nginx_types.try_emplace(type,
                                    type == "text/javascript" ? "application/javascript" : type);
  }
  std::erase_if(context.nginx_types, [](const auto& entry) { return contains(entry.first, '*'); });
  const std::map<std::string, std::string> last_of_each(added.rbegin(), added.rend());
  return {last_of_each.begin(), last_of_each.end()};
}

}  // namespace baton::nginx
