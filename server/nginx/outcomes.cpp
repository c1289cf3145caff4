#include "server/nginx/outcomes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/http_values.hpp"
#include "config/values.hpp"
#include "core/text.hpp"
#include "server/nginx/conditions.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/guards.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {
namespace {

constexpr int max_maps_per_route = 4;

std::string default_type_of(const Scope& scope) {
  const Directive* type = scope.find("default_type");
  return type != nullptr ? type->arg(0) : "text/plain";
}

/// The first variable in `texts` that comes from a map of something in the request, or empty.
std::string first_open_map(const std::vector<std::string>& texts, const State& state,
                           Context& context) {
  for (const std::string& text : texts) {
    for (const Piece& piece : expand(text, state, context)) {
      if (piece.kind == Piece::Kind::map && !maps_media_type(piece.text, context))
        return piece.text;
    }
  }
  return "";
}

void add_arguments(std::vector<std::string>& texts, const Scope& scope,
                   std::initializer_list<const char*> names) {
  for (const char* name : names) {
    for (const Directive* directive : scope.all(name)) {
      std::copy_if(directive->args.begin(), directive->args.end(), std::back_inserter(texts),
                   [](const std::string& word) { return contains(word, '$'); });
    }
  }
}

void add_redirect(Route& route, const Directive& origin, int status, const std::string& text,
                  const State& state, Context& context) {
  const bool is_rewrite = origin.name == "rewrite";
  const bool adds_query = is_rewrite && !text.ends_with('?');
  const Template url = as_url(
      expand(text.substr(0, text.size() - (is_rewrite && !adds_query ? 1 : 0)), state, context),
      state);
  if (adds_query && url.keeps_query) {
    context.report.differs(origin,
                           "baton passes the request's query on once, where nginx did so twice.");
  } else if (!adds_query && !url.keeps_query) {
    context.report.differs(origin, "baton passes the request's query on, where nginx left it out.");
  }
  if (text.find("$http_host") != text.npos) context.report.differs(origin, "{host} has no port.");
  if (url.replaced && url.captures->text.ends_with("/?(.*)$")) {
    context.report.differs(origin, "baton puts a slash between the host and the captured text.");
  }
  std::erase(route.match.regexes, url.replaced);
  if (url.replaced) route.match.regexes.push_back(url.captures);
  route.captures = url.captures;
  route.lines["status"] = fmt::format("redirect = {}\nstatus = {}", toml_string(url.text), status);
}

void add_body(Route& route, const Directive& origin, int status, const std::string& text,
              const State& state, Context& context) {
  route.set("status", std::to_string(status));
  if (status == 204 || status == 205) return;
  const std::string body = accepted(config::as_text, expand_constant(text, state, context));
  if (body.empty())
    return context.report.differs(origin, "baton sends a line of text as the body.");
  route.lines["status"] += "\nbody = " + toml_string(body);
  const bool has_extension = state.match.is_exact && contains(state.match.prefix, '.') &&
                             context.media_types.knows(state.match.prefix);
  const std::string type =
      has_extension ? context.media_types.of(state.match.prefix) : default_type_of(state.scope);
  if (find_header(route.headers, "Content-Type") == nullptr && !type.starts_with("text/plain")) {
    route.headers.emplace_back("Content-Type", accepted(config::as_header, type, "Content-Type"));
  }
}

}  // namespace

Route Outcomes::start(const Progress& at, Route::Kind kind) {
  context_.spend(200 + 40 * at.origins.size() * at.origins.size());
  return {.kind = kind,
          .origins = at.origins,
          .precedes_locations = !at.is_in_location,
          .match = at.state.match,
          .uri_guards = at.uri_guards};
}

template <class Add>
void Outcomes::for_each_case(const Progress& at, std::vector<std::string> texts, const Add& add,
                             int depth) {
  std::vector<State> cases;
  try {
    const std::string variable = first_open_map(texts, at.state, context_);
    if (!variable.empty() && depth < max_maps_per_route)
      cases = cases_of_map(variable, at.state, context_);
  } catch (const Untranslatable&) {
    // The directive that needs the variable is stopped when its turn comes.
  }
  if (cases.empty()) return add(at);
  for (State& state : cases) {
    Progress one = at;
    one.state = std::move(state);
    for_each_case(one, texts, add, depth + 1);
  }
}

void Outcomes::refuse(const Progress& at, const Directive& cause, int status) {
  routes_.push_back(start(at, Route::Kind::refusal));
  routes_.back().refuse(cause, status);
}

void Outcomes::serve(const Progress& at) {
  const Scope& scope = at.state.scope;
  if (scope.handler != nullptr) return refuse(at, *scope.handler, 502);
  if (scope.obstacle != nullptr) return refuse(at, *scope.obstacle);
  Progress guarded = at;
  std::vector<std::string> texts;
  for (const char* name : {"root", "try_files", "index", "auth_basic"}) {
    const std::size_t known = texts.size();
    add_arguments(texts, scope, {name});
    const auto reads = [&](const std::string& text) {
      return reads_request_uri(text, at.state, context_);
    };
    if (std::any_of(texts.begin() + static_cast<std::ptrdiff_t>(known), texts.end(), reads))
      guarded.uri_guards.push_back({scope.find(name)});
  }
  add_arguments(texts, scope, {"expires", "add_header"});
  for_each_case(guarded, texts, [&](const Progress& one) { add_files(one); });
}

void Outcomes::add_files(const Progress& at) {
  const State& state = at.state;
  Route route = start(at, Route::Kind::files);
  add_guards(route, state, context_);
  if (route.kind == Route::Kind::files) add_search(route, at);
  if (route.obstacle == nullptr) add_common(route, state, default_type_of(state.scope));
  if (route.kind == Route::Kind::files) {
    add_media_types(route, state, context_);
    route.set("status", "false");
    route.set("compress", state.scope.is("gzip", "off") ? "false" : "true");
    add_siblings_of_alias(at, route.root);
  }
  routes_.push_back(std::move(route));
}

/// `location /a { alias /b; }` takes /ab too, and serves /bb for it, which nobody intends.
void Outcomes::add_siblings_of_alias(const Progress& at, const Root& root) {
  if (root.mount.empty() || at.state.match.known_prefix() != root.mount || at.state.match.is_exact)
    return;
  // What a location inside this one leaves, this one takes.
  const auto is_location = [](const Directive* origin) { return origin->name == "location"; };
  if (*std::find_if(at.origins.rbegin(), at.origins.rend(), is_location) !=
      at.state.scope.alias_location)
    return;
  Route route = start(at, Route::Kind::refusal);
  if (!route.match.require(context_.patterns.compile('^' + regex_escaped(root.mount) + "[^/]")))
    return;
  route.set("status", "404");
  route.origins.push_back(at.state.scope.find("root"));
  add_common(route, at.state, "text/html");
  context_.report.differs(*at.state.scope.find("root"),
                          "The location has no final slash, so nginx could serve what lies beside "
                          "this folder. baton answers 404 for such paths.");
  routes_.push_back(std::move(route));
}

void Outcomes::add_search(Route& route, const Progress& at) {
  const State& state = at.state;
  Report& report = context_.report;
  const Directive* root = state.scope.find("root");
  if (root == nullptr) {
    report.differs(
        *at.origins.front(),
        fmt::format("Where there is no root, nginx's own is taken to be {}/html.", default_prefix));
    route.root = root_of(root, state, context_);
  } else if (!report.attempt(*root, [&] { route.root = root_of(root, state, context_); })) {
    return route.refuse(*root);
  }
  add_index(route, state, context_);
  route.set("clean_urls", "false");
  const Directive* list = state.scope.find("try_files");
  const Directive* origin = list != nullptr            ? list
                            : at.if_missing != nullptr ? at.if_missing
                                                       : at.rewritten_by;
  if (origin == nullptr) return;
  route.tries_origin = origin;
  const bool is_translated = report.attempt(*origin, [&] {
    if (at.rewritten_by != nullptr && root != nullptr && root->name == "alias")
      throw Untranslatable("nginx cannot use an alias after this rewrite");
    if (at.if_missing != nullptr && origin != at.if_missing)
      throw Untranslatable("it cannot be combined with a test for a missing file");
    if (list != nullptr) return add_try_files(route, *list, state);
    add_tries(route, {"$uri"}, *origin, state, context_);
    if (origin == at.rewritten_by) return;
    if (condition_of(*origin).front() == "!-e")
      add_tries(route, {"$uri/"}, *origin, state, context_);
    report.attempt(*origin, [&] { add_block_as_fallback(route, *origin, state.scope, state); });
  });
  if (!is_translated) return route.refuse(*origin);
  if (at.rewritten_by != nullptr) {
    report.differs(
        *at.rewritten_by,
        "If the new path is that of a folder, baton neither redirects to it nor lists it.");
  }
  simplify_tries(route, report);
}

/// If only the last argument is stopped, the files before it are still served, as nginx did.
void Outcomes::add_try_files(Route& route, const Directive& list, const State& state) {
  const std::string& last = list.arg(std::max<std::size_t>(list.args.size(), 2) - 1);
  add_tries(route, {list.args.begin(), list.args.end() - 1}, list, state, context_);
  context_.report.attempt(list, [&] {
    if (last.starts_with('=')) {
      if (last != "=404") context_.report.differs(list, "If no file is found, baton answers 404.");
    } else if (!last.starts_with('@')) {
      add_fallback(route, as_site_path(expand(last, state, context_), state), list,
                   Lookup::Kind::fallback);
    } else if (const auto named = locations_.named.find(last.substr(1));
               named != locations_.named.end()) {
      add_block_as_fallback(route, *named->second.block, named->second.scope, state);
    } else {
      throw Untranslatable("there is no such location");
    }
  });
}

/// A block can be a fallback if all that it does is to name one other path, or to give up.
/// `scope` is the block's own.
void Outcomes::add_block_as_fallback(Route& route, const Directive& block, const Scope& scope,
                                     const State& state) {
  Directives steps;
  for (const Directive& child : block.children) {
    if (!is_tuning(child)) steps.push_back(&child);
  }
  if (steps.size() == 1 && steps[0]->name == "return" &&
      steps[0]->args == std::vector<std::string>{"404"})
    return;
  if (steps.size() == 1 && steps[0]->name == "rewrite" && !steps[0]->has_arg("permanent") &&
      !steps[0]->has_arg("redirect")) {
    const PatternPointer pattern = context_.patterns.compile(steps[0]->arg(0));
    State inner = state;
    inner.bind_captures(pattern);
    // After `break`, the block itself serves the file, and no other location is chosen.
    const bool is_in_place = steps[0]->has_arg("break");
    if (is_in_place && (!scope.serves_like(state.scope) || !route.root.mount.empty()))
      throw Untranslatable(
          "the fallback has another root, guards or headers, so a missing file gets 404");
    if (pattern->is_total) {
      return add_fallback(route, as_site_path(expand(steps[0]->arg(1), inner, context_), inner),
                          *steps[0], is_in_place ? Lookup::Kind::in_place : Lookup::Kind::fallback);
    }
  }
  throw Untranslatable("baton can fall back only to another file, so a missing file gets 404");
}

void Outcomes::answer(const Progress& at, const Directive& origin, int status,
                      const std::string& text) {
  std::vector<std::string> texts{text};
  add_arguments(texts, at.state.scope, {"expires", "add_header"});
  for_each_case(at, texts, [&](const Progress& one) {
    if (!context_.report.attempt(origin, [&] { add_answer(one, origin, status, text); }))
      refuse(one, origin);
  });
}

void Outcomes::add_answer(const Progress& at, const Directive& origin, int status,
                          const std::string& text) {
  const State& state = at.state;
  Route route = start(at, status >= 400 ? Route::Kind::refusal : Route::Kind::answer);
  add_common(route, state, status / 100 == 2 ? default_type_of(state.scope) : "text/html");
  if (status < 200 || status > 599 || status == 206 || status == 300 ||
      (status > 303 && status < 307) || (status > 308 && status < 400)) {
    throw Untranslatable("baton cannot answer with this status");
  }
  if (status >= 400) {
    if (status == 444)
      context_.report.differs(origin, "baton answers 403, where nginx closed the connection.");
    if (!text.empty())
      context_.report.differs(origin, "baton sends the error page in place of this text.");
    route.set("status", std::to_string(status == 444 ? 403 : status));
  } else {
    (status >= 300 ? add_redirect : add_body)(route, origin, status, text, state, context_);
  }
  // nginx answers before it comes to any guard.
  route.set("auth", "false");
  route.set("allow", "\"all\"");
  route.set("deny", "[]");
  route.set("rate", "\"off\"");
  routes_.push_back(std::move(route));
}

void Outcomes::rewrite(const Progress& at, const Directive& origin, const std::string& path) {
  Route route = start(at, Route::Kind::rewrite);
  const bool is_translated = context_.report.attempt(origin, [&] {
    if (at.state.scope.find("internal") != nullptr)
      throw Untranslatable("baton cannot keep a rewrite from direct requests");
    if (route.match.has_headers()) throw Untranslatable("a rewrite cannot depend on a header");
    const Template target = as_site_path(expand(path, at.state, context_), at.state);
    route.captures = target.captures;
    route.set("rewrite", toml_string(target.text));
    route.lookups.push_back({Lookup::Kind::rewrite, &origin, target.shape});
  });
  if (!is_translated) route.refuse(origin);
  routes_.push_back(std::move(route));
}

void Outcomes::add_common(Route& route, const State& state, const std::string& type) {
  add_headers(route, state, type, context_);
  if (route.kind != Route::Kind::answer) add_error_pages(route, state, context_);
  route.set("internal", state.scope.find("internal") != nullptr ? "true" : "false");
  std::string target = context_.access_log;
  if (const Directive* log = state.scope.find("access_log")) {
    context_.report.attempt(*log, [&] { target = log_target(*log); });
  }
  route.set("access_log", toml_string(target));
}

}  // namespace baton::nginx
