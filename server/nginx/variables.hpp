#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/nginx/context.hpp"
#include "server/nginx/route.hpp"
#include "server/nginx/scope.hpp"

// baton has no variables, so they are worked out during the import. Where a value depends on the
// request, the requests are split into cases, and each case becomes a route.
namespace baton::nginx {

struct Piece {
  enum class Kind { literal, path, request_uri, query, host, header, capture, map, unknown };

  Kind kind = Kind::literal;
  std::string text;        // Or the name of the variable, header or group.
  PatternPointer pattern;  // Whose group it is.
};

/// A value of which only parts may be known. No literal is empty, or next to another.
using Text = std::vector<Piece>;

Text literal(std::string text);

/// A set of requests, and all that is known of them at some point of their handling.
struct State {
  Context* context = nullptr;
  Match match;
  Scope scope;
  std::map<std::string, Text> variables;
  std::string host;              // If it is known.
  const Names* names = nullptr;  // The server's own. A host that is not known is none of them.
  Directives origins;            // The blocks and directives that have led here.
  bool is_in_location = false;
  const Directive* rewritten_by = nullptr;  // A `rewrite ... break`, which has changed $uri.
  Text added_query;                         // What that put after the path.
  Directives method_tests;                  // Each `if` on the way that tests $request_method.
  const Directive* if_missing = nullptr;    // An `if (!-e $request_filename)`.
  std::set<std::string> own_variables;      // Those that were set for just these requests.
  std::vector<UriGuard> uri_guards;

  Report& report() const { return context->report; }
  PatternPointer compile(const std::string& pcre, bool ignore_case = false) const {
    return context->patterns.compile(pcre, ignore_case);
  }
  /// Puts in the variables. Throws Untranslatable.
  Text expand(std::string_view source, int depth = 0) const;
  /// Nothing if the value depends on the request.
  std::optional<std::string> value_of(const Text& text) const;
  /// Throws Untranslatable if the value depends on the request.
  std::string constant(std::string_view source) const;
  /// Whether the value depends on $request_uri, directly or through a map.
  bool reads_request_uri(std::string_view source) const;
  /// Gives $1 and the like the groups of `pattern`. `subject` is null for the path.
  void bind_captures(const PatternPointer& pattern, const std::string* subject = nullptr);
  /// A regex that does not match clears them.
  void forget_captures();
};

/// Gives `context` the maps, and the blocks that read each variable.
void read_variables(const Directive& http, Context& context);
/// Takes the name off text that followed a "$", and returns it in lower case.
std::string take_name(std::string_view& rest);
[[noreturn]] void refuse_variable(const Piece& piece);

/// A comparison with a regex or, if `equal` is set, with that text.
struct Test {
  PatternPointer pattern;
  std::optional<std::string> equal;
  bool is_negated = false;
  bool leaves_query_out = false;  // Whether it may be translated even if it needs the query.
};

/// Whether a test of $request_uri looks for what is not in a normalised path.
bool needs_query(const Pattern& pattern);

/// The part of `state` for which the test holds, as cases of which the first that matches counts.
std::vector<State> cases_that_pass(const Text& subject, const Test& test, const State& state);
/// All of `state`, as such cases, for the first map in `source` whose value depends on the request.
/// Empty if there is none.
std::vector<State> cases_of_first_map(const std::string& source, const State& state);

}  // namespace baton::nginx
