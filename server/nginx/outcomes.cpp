#include "server/nginx/outcomes.hpp"

#include <algorithm>
#include <utility>

#include "config/http_values.hpp"
#include "config/values.hpp"
#include "core/text.hpp"
#include "server/nginx/conditions.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/forwarding.hpp"
#include "server/nginx/guards.hpp"
#include "server/nginx/headers.hpp"

namespace baton::nginx {
namespace {

Route start(const State& at, Outcome outcome) {
  at.context->count_case();
  return {.outcome = outcome,
          .origins = at.origins,
          .precedes_locations = !at.is_in_location,
          .match = at.match,
          .uri_guards = at.uri_guards};
}

Names arguments_of(const Scope& scope, std::initializer_list<const char*> names) {
  Names words;
  for (const char* name : names) {
    for (const Directive* each : scope.all(name)) {
      words.insert(words.end(), each->args.begin(), each->args.end());
    }
  }
  return words;
}

/// Splits the requests until each map that `texts` read has one value, and translates each case.
template <class Translate>
Routes for_each_case(const State& at, const Names& texts, const Translate& translate) {
  Routes routes;
  for (const std::string& text : texts) {
    for (const State& one : cases_of_first_map(text, at)) {
      std::ranges::move(for_each_case(one, texts, translate), std::back_inserter(routes));
    }
    if (!routes.empty()) return routes;
  }
  return or_refusal(at, *at.origins.back(), [&] { return translate(at); });
}

void add_common(Route& route, const State& state, const std::string& type) {
  add_headers(route, state, type);
  if (route.outcome != Outcome::answer) add_error_pages(route, state);
  route.is_internal = state.scope.find("internal") != nullptr;
  if (const Directive* log = state.scope.find("access_log")) {
    state.report().attempt(*log, [&] { route.access_log = log_target(*log); });
  }
  if (route.access_log == state.context->access_log) route.access_log.clear();
}

Route forward(const State& at) {
  Route route = start(at, Outcome::forward);
  add_guards(route, at);
  add_common(route, at, "text/html");
  if (route.outcome != Outcome::forward) return route;
  if (const Directive* search = at.scope.find("try_files");
      search != nullptr || at.if_missing != nullptr) {
    throw Obstacle(search != nullptr ? *search : *at.if_missing,
                   "baton cannot choose a backend's path by which files exist");
  }
  add_backend(route, at);
  return route;
}

/// One route then has both the files and the backend, so they get the same guards and headers.
void fall_back_to_backend(Route& route, const Directive& block, State state) {
  const auto is_step = [](const Directive& child) {
    return is_among(child.name, "if return rewrite set");
  };
  if (state.scope.obstacle != nullptr || std::ranges::any_of(block.children, is_step)) {
    throw Untranslatable("the fallback does more than forward, so a missing file gets 404");
  }
  state.origins.push_back(&block);
  state.if_missing = nullptr;
  const Route other = forward(state);
  if (!other.backend || other.captures ||
      (other.access != Access() && other.access != route.access)) {
    throw Untranslatable("the fallback has its own guards or path, so a missing file gets 404");
  }
  route.backend = other.backend;
  route.headers = other.headers;
}

/// A block can be a fallback if all that it does is to name one other path, forward, or give up.
/// `scope` is the block's own.
void fall_back_to(Route& route, const Directive& block, const Scope& scope, State state) {
  if (forwards(scope)) {
    state.scope = scope;
    return fall_back_to_backend(route, block, state);
  }
  Directives steps;
  for (const Directive& child : block.children) {
    if (!is_tuning(child)) steps.push_back(&child);
  }
  const Directive& step = steps.size() == 1 ? *steps.front() : block;
  if (step.name == "return" && step.args == Names{"404"}) return;
  const bool is_rewrite =
      step.name == "rewrite" && !step.has_arg("permanent") && !step.has_arg("redirect");
  if (!is_rewrite || !state.compile(step.arg(0))->is_total) {
    throw Untranslatable("baton can fall back only to another file, so a missing file gets 404");
  }
  state.bind_captures(state.compile(step.arg(0)));
  // After `break`, the block itself serves the file, and no other location is chosen.
  if (step.has_arg("break") && (!scope.serves_like(state.scope) || !route.root.mount.empty())) {
    throw Untranslatable("the fallback has its own root or guards, so a missing file gets 404");
  }
  const Target path = path_for(route, state.expand(step.arg(1)), step, state);
  if (step.has_arg("break")) return route.tries.push_back(path);
  route.next = path;
}

/// If only the last argument is stopped, the files before it are still served, as nginx did.
void add_try_files(Route& route, const Directive& list, const State& state,
                   const Locations& locations) {
  const std::string& last = list.arg(std::max<std::size_t>(list.args.size(), 2) - 1);
  for (std::size_t i = 0; i + 1 < list.args.size(); ++i) add_try(route, list.args[i], list, state);
  state.report().attempt(list, [&] {
    if (last.starts_with('=')) {
      if (last != "=404") state.report().differs(list, "if no file is found, baton answers 404");
    } else if (!last.starts_with('@')) {
      route.next = path_for(route, state.expand(last), list, state);
    } else if (const auto named = locations.named.find(last); named != locations.named.end()) {
      fall_back_to(route, *named->second.block, named->second.scope, state);
    } else {
      throw Untranslatable("there is no such location");
    }
  });
  if (route.next && route.next->text == "{path}") route.next.reset();
}

void add_search(Route& route, const Directive& origin, const State& at,
                const Locations& locations) {
  const Directive* root = at.scope.find("root");
  if (!route.tries.empty() ||
      (at.rewritten_by != nullptr && root != nullptr && root->name == "alias")) {
    throw Untranslatable("baton cannot combine it with this alias");
  }
  if (at.if_missing != nullptr && &origin != at.if_missing) {
    throw Untranslatable("it cannot be combined with a test for a missing file");
  }
  if (origin.name == "try_files") return add_try_files(route, origin, at, locations);
  add_try(route, "$uri", origin, at);
  if (&origin == at.rewritten_by) return;
  if (condition_of(origin).front() == "!-e") add_try(route, "$uri/", origin, at);
  at.report().attempt(
      origin, [&] { fall_back_to(route, origin, at.scope.enter(origin, at.report()), at); });
}

/// `replies` are those that nginx adds to the backend's. A lifetime for files must not reach those.
void share_headers(Route& route, const Headers& replies, Report& report) {
  if (route.headers == replies) return;
  report.differs(route.origin(),
                 "its files and its backend get the same headers, and the backend's lifetime");
  std::erase_if(route.headers,
                [](auto& each) { return equals_ignoring_case(each.name, "Cache-Control"); });
  route.overlays.clear();
  for (const Header& header : replies) {
    if (find_header(route.headers, header.name) == nullptr) route.headers.push_back(header);
  }
}

Route files(const State& at, const Locations& locations) {
  Route route = start(at, Outcome::files);
  add_guards(route, at);
  if (route.outcome != Outcome::files) {
    add_common(route, at, "text/html");
    return route;
  }
  add_root(route, at);
  for (const Directive* search : {at.scope.find("try_files"), at.if_missing, at.rewritten_by}) {
    if (search == nullptr) continue;
    required(*search, [&] { add_search(route, *search, at, locations); });
    break;
  }
  add_index(route, at);
  const Headers replies = route.headers;
  add_common(route, at, default_type_of(at));
  add_media_types(route, at);
  if (route.backend) share_headers(route, replies, at.report());
  route.compresses = !at.scope.is("gzip", "off");
  return route;
}

/// `route`, after those that it needs if its alias has no final slash.
Routes with_alias_parts(const Route& route, const State& at) {
  Routes routes;
  const std::string& mount = route.root.mount;
  if (!route.tries.empty() && route.tries.front().origin->name == "alias") {
    // An entry of `try` has the root of its own path, so the file's path needs a route.
    Route& file = routes.emplace_back(route);
    file.match.prefix = std::exchange(file.tries, {}).front().text;
    file.match.is_exact = file.is_internal = true;
  }
  // `location /a { alias /b; }` takes /ab too, and serves /bb for it, which nobody intends.
  Route beside = start(at, Outcome::refusal);
  if (!mount.empty() && at.match.known_prefix() == mount &&
      beside.match.require(at.compile('^' + regex_escaped(mount) + "[^/]"))) {
    beside.status = 404;
    beside.notes.push_back(at.scope.find("root"));
    add_common(beside, at, "text/html");
    routes.push_back(std::move(beside));
  }
  routes.push_back(route);
  return routes;
}

void add_body(Route& route, const std::string& text, const State& state) {
  if (route.status == 204 || route.status == 205) return;
  route.body = accepted(config::as_text, state.constant(text));
  const std::string& path = state.match.prefix;
  const auto& types = state.context->media_types;
  const Directive* fallback = state.scope.find("default_type");
  const std::string type = state.match.is_exact && contains(path, '.') && types.knows(path)
                               ? types.of(path)
                           : fallback != nullptr ? fallback->arg(0)
                                                 : "text/plain";
  if (find_header(route.headers, "Content-Type") == nullptr && !type.starts_with("text/plain")) {
    route.headers.push_back({"Content-Type", accepted(config::as_header, type, "Content-Type")});
  }
}

Route answer_case(const State& at, int status, std::string text) {
  const Directive& origin = *at.origins.back();
  if (status < 200 || status > 599 || status == 206 ||
      (status / 100 == 3 && !is_among(std::to_string(status), "301 302 303 307 308"))) {
    throw Untranslatable("baton cannot answer with this status");
  }
  Route route = start(at, status >= 400 ? Outcome::refusal : Outcome::answer);
  route.status = status == 444 ? 403 : status;
  add_common(route, at, status < 300 ? default_type_of(at) : "text/html");
  if (status < 300) {
    add_body(route, text, at);
  } else if (status < 400) {
    if (origin.name == "rewrite" && text.ends_with('?')) text.pop_back();
    route.redirect = url_for(route, at.expand(text), at);
    if (text.find("$http_host") != text.npos) at.report().differs(origin, "{host} has no port");
  } else if (status == 444) {
    at.report().differs(origin, "baton answers 403, where nginx closed the connection");
  } else if (!text.empty()) {
    at.report().differs(origin, "baton sends the error page in place of this text");
  }
  return route;
}

}  // namespace

Routes refusal(const State& at, const Directive& cause, int status) {
  Route route = start(at, Outcome::refusal);
  route.obstacle = &cause;
  route.status = status;
  add_error_pages(route, at);
  return {route};
}

Routes serve(State at, const Locations& locations) {
  const bool is_forwarded = forwards(at.scope);
  if (at.scope.handler != nullptr && !is_forwarded) return refusal(at, *at.scope.handler, 502);
  if (at.scope.obstacle != nullptr) return refusal(at, *at.scope.obstacle);
  for (const char* name : {"root", "try_files", "index", "auth_basic"}) {
    const auto reads_uri = [&](const std::string& word) { return at.reads_request_uri(word); };
    if (std::ranges::any_of(arguments_of(at.scope, {name}), reads_uri)) {
      at.uri_guards.push_back({at.scope.find(name)});
    }
  }
  Names texts =
      arguments_of(at.scope, {"root", "try_files", "index", "auth_basic", "expires", "add_header"});
  std::ranges::copy(forwarded_values(at.scope), std::back_inserter(texts));
  return for_each_case(at, texts, [&](const State& one) {
    return is_forwarded ? Routes{forward(one)} : with_alias_parts(files(one, locations), one);
  });
}

Routes answer(const State& at, int status, const std::string& text) {
  Names texts = arguments_of(at.scope, {"expires", "add_header"});
  texts.push_back(text);
  return for_each_case(at, texts,
                       [&](const State& one) { return Routes{answer_case(one, status, text)}; });
}

Routes rewritten(const State& at, const Directive& rewrite) {
  if (at.scope.find("internal") != nullptr) {
    throw Untranslatable("baton cannot keep a rewrite from direct requests");
  }
  if (at.match.has_headers()) throw Untranslatable("a rewrite cannot depend on a header");
  Route route = start(at, Outcome::rewrite);
  route.next = path_for(route, at.expand(rewrite.arg(1)), rewrite, at);
  if (contains(rewrite.arg(1), '?')) route.lost_for_backend = &rewrite;
  if (!at.method_tests.empty()) route.lost_for_backend = at.method_tests.front();
  return {route};
}

}  // namespace baton::nginx
