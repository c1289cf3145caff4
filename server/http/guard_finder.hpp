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
  struct Path {
    const Site& site;
    std::string_view text;
    std::string_view on_disk;  // The path at which the request found its file.
    bool is_led;               // Whether the site chose it, and not the client.
  };

  void add_visit(const Site& site, const Visit& visit);
  void add_with_other_names(const Path& path);
  void add_originals(const Path& path, std::string_view variant);
  void add(const Path& path, std::string_view name);
  void insert(const Guard& guard, bool is_led);
  bool leads_back(const Rules& rules, std::string_view name) const;
  const Rules& rules(const Path& path, std::string_view name) {
    return inquiry_.router.rules(path.site, name);
  }

  Inquiry& inquiry_;
  Exists exists_;
  Guards guards_;
  const Rules* own_rules_ = nullptr;  // Of the path whose other names are being added.
  std::string renamed_;
  std::string answered_path_;
};

}  // namespace baton::http
