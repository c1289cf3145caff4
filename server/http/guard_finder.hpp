#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/http/inquiry.hpp"

namespace baton::http {

/// Where a request has come to, and by which way.
struct Visit {
  /// For `earlier`, if the path is fixed and so owes nothing to the one that was asked for.
  static constexpr std::string_view from_nowhere{"\0", 1};

  std::string_view earlier;  // As Inquiry::earlier_paths. The first is the one that was asked for.
  std::string_view path;
  std::string_view file = path;  // The path, with any ending that it took to find a file.
  std::string_view real_path;    // Where links led, or how the disk spells it. Mostly empty.
  bool ignores_case = false;
  bool is_answered = false;  // By the config, so no file and no other name is involved.
  bool is_forwarded = false;
  bool has_file = false;  // Whether one has been found.

  std::string_view asked() const {
    return earlier.empty() ? path : earlier.substr(0, earlier.find('\0'));
  }
};

/// Lists the guards of every path of a visit, and of those paths' other names.
class GuardFinder {
 public:
  /// Says whether there is a file at a path of the site.
  using Exists = std::function<bool(std::string_view)>;

  GuardFinder(Inquiry& inquiry, Exists exists) : inquiry_(inquiry), exists_(std::move(exists)) {}

  /// In the order of their kinds. The result lasts until the next call.
  const Guards& find(const Visit& visit);
  /// The first of those paths for which the config has an answer, such as a redirect to a login.
  const std::string& answered_path() const { return answered_path_; }

 private:
  bool is_backends_file();
  void add_file(std::string_view file);
  void add_originals(std::string_view file, std::string_view variant);
  void add_name(std::string_view file, std::string_view name);
  void add_guards(std::string_view file, std::string_view name, bool is_led);
  void insert(const Guard& guard, bool is_led);
  bool leads_back(const Rules& rules, std::string_view name) const;
  const Rules& rules(std::string_view path) { return inquiry_.router.rules(*site_, path); }

  Inquiry& inquiry_;
  Exists exists_;
  const Visit* visit_ = nullptr;
  const Site* site_ = nullptr;  // The inquiry's, or its twin that ignores case.
  Guards guards_;
  std::string answered_path_;
  // Buffers.
  std::string earlier_file_;
  std::string earlier_name_;
};

}  // namespace baton::http
