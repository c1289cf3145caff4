#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "server/nginx/syntax.hpp"

namespace baton::nginx {

/// What the user must know about an import. A directive may be translated many times, as for each
/// location that inherits it, but each finding is kept once.
class Report {
 public:
  /// The directive is not translated. `why` is a clause.
  void stop(const Directive& directive, std::string_view why);
  /// The directive is a guard that baton cannot keep as strong. `why` is a clause.
  void weakens(const Directive& directive, std::string_view why);
  /// The directive is translated, but some answers differ. `how` is in whole sentences.
  void differs(const Directive& directive, std::string_view how);
  /// The directive is tuning that baton does not need.
  void drop(const Directive& directive);

  /// Calls `translate`, and stops the directive if that throws Untranslatable.
  template <class Translate>
  bool attempt(const Directive& directive, const Translate& translate) {
    try {
      translate();
      return true;
    } catch (const Untranslatable& error) {
      stop(directive, error.what());
      return false;
    }
  }

  /// A line for each directive that is not translated.
  std::vector<std::string> stops() const;
  /// A line for each guard that baton cannot keep as strong.
  std::vector<std::string> weaker_guards() const;
  bool is_whole() const { return stops_.empty() && weaker_guards_.empty(); }
  std::string text() const;

 private:
  using Place = std::tuple<std::string, std::size_t, std::string>;  // File, line and directive.

  static Place place_of(const Directive& directive);
  static std::string line_for(const Place& place);
  static std::vector<std::string> lines_for(const std::map<Place, std::string>& findings);

  std::map<Place, std::string> weaker_guards_;
  std::map<Place, std::string> stops_;
  std::map<std::string, std::set<Place>> differences_;
  std::map<std::string, std::set<Place>> dropped_;
};

}  // namespace baton::nginx
