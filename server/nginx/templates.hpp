#pragma once

#include <string>

#include "server/nginx/variables.hpp"

namespace baton::nginx {

/// A `redirect`, `try` or `rewrite`, with placeholders.
struct Template {
  std::string text;
  PatternPointer captures;  // The regex that the route must have.
  PatternPointer replaced;  // One that takes the same paths, if `captures` was made from it.
  Shape shape;
  bool keeps_query = false;  // Whether nginx's text had the request's query in it.
};

/// These throw Untranslatable.
Template as_url(const Text& text, const State& state);
/// A query is left out, since it does not choose the file.
Template as_site_path(const Text& text, const State& state);

}  // namespace baton::nginx
