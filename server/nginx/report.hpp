#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "server/nginx/syntax.hpp"

namespace baton::nginx {

/// A directive that is not translated, and without which no file may be served.
struct Obstacle : std::runtime_error {
  Obstacle(const Directive& cause, const char* why) : std::runtime_error(why), directive(&cause) {}

  const Directive* directive;
};

/// Calls `translate`, and makes the directive an obstacle if that throws Untranslatable.
template <class Translate>
auto required(const Directive& directive, const Translate& translate) try {
  return translate();
} catch (const Untranslatable& error) {
  throw Obstacle(directive, error.what());
}

/// What the user must look at after an import. A directive may be translated many times, as for
/// each location that inherits it, but it has at most one entry in each part.
class Report {
 public:
  enum Part { weaker, stopped, different };

  void add(Part part, const Directive& directive, std::string_view why);
  /// The directive is a guard that baton cannot keep as strong. Each `why` is a clause.
  void weakens(const Directive& directive, std::string_view why) { add(weaker, directive, why); }
  /// The directive is not translated.
  void stop(const Directive& directive, std::string_view why) { add(stopped, directive, why); }
  /// The directive is translated, but some answers differ.
  void differs(const Directive& directive, std::string_view why) { add(different, directive, why); }

  /// Calls `translate`, and stops the directive if that throws Untranslatable.
  template <class Translate>
  bool attempt(const Directive& directive, const Translate& translate) try {
    translate();
    return true;
  } catch (const Untranslatable& error) {
    stop(directive, error.what());
    return false;
  }

  bool is_whole() const { return parts_[weaker].empty() && parts_[stopped].empty(); }
  /// The parts that keep the import from being whole, with `margin` before each line.
  std::string faults(std::string_view margin) const;
  std::string text() const;

 private:
  using Place = std::tuple<std::string, std::size_t, std::string>;  // File, line and directive.

  std::string text_of(Part part, std::string_view title, std::string_view margin) const;

  std::array<std::map<Place, std::string>, 3> parts_;
};

}  // namespace baton::nginx
