#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/http/gate.hpp"
#include "server/http/release_files.hpp"

namespace baton::http {

/// What a path stands for.
struct Resolution {
  enum class Kind {
    missing,
    file,
    folder,  // One that was asked for without its slash.
    page,    // One with a clean URL that was asked for with a slash.
    error,
    diverted,  // See Gate::Verdict.
    parked,
  };

  /// For any verdict but `passed`.
  static Resolution of(Gate::Verdict verdict, const Gate& gate);

  Kind kind = Kind::missing;
  std::shared_ptr<const File> file;
  const Rules* rules = nullptr;         // Those of the file, and of the path that led to it.
  bool is_svgz = false;                 // Whether the file needs gzip declared as its coding.
  Error error = {404, "no such file"};  // Also for `missing`.
  bool is_immutable = false;  // Whether the path that was asked for will never have other content.
  std::string_view dictionary;           // As in Asset.
  std::shared_ptr<const File> original;  // If `file` is a compressed form.
};

/// Chooses the file for the request in hand, in the best format and coding. The request's own path,
/// `try`, `spa` and a 200 rule each give a candidate, which an index or a clean URL may complete.
/// The first that exists goes through the gate.
class FileResolver {
 public:
  FileResolver(Services& services, Inquiry& inquiry, Gate& gate)
      : services_(services), inquiry_(inquiry), gate_(gate), release_(services, inquiry) {}

  void begin() { vary_ = {}; }

  /// `rules` are those of the target, which has passed the gate.
  Resolution resolve(const Rules& rules);
  /// What `spa` sends for a path that has no file.
  Resolution resolve_app(const Rules& rules);
  /// The file at another path, under that path's own root. `is_fixed` if no capture went into it.
  Resolution resolve_other(std::string_view path, bool is_fixed);
  /// Just the file of that name, even if its path is guarded. See is_acme_challenge().
  Resolution resolve_challenge(const Rules& rules);
  /// The page at `path`, for an error. Anything but a file or `not_yet` means none.
  Found find_page(std::string_view path, bool is_fixed = true);
  /// The 404.html in the target's folder, or in the nearest above it.
  Found find_nearest_404_page();
  /// The page that a rule file names, perhaps by its clean URL or its folder.
  Found find_deployed_page(std::string_view path, bool is_fixed);

  /// The request fields that the choice has depended on so far.
  Vary vary() const { return vary_; }

 private:
  struct Candidate {
    const Rules& rules;        // Those of its path, which give the root.
    std::string_view earlier;  // As in Visit.
    std::string_view path;
    std::string_view shown_as;  // The path whose headers the reply has too.
  };

  std::string_view why_unserved(std::string_view path, const Rules& rules) const;
  std::string_view way_to(bool is_fixed);
  Found find(const Lookup& lookup);
  Resolution complete(const Candidate& candidate);
  Resolution try_file(const Candidate& candidate, std::string_view ending);
  Resolution try_without_slash();
  Resolution try_listing(const Candidate& candidate);
  Resolution admit(Found found, const Lookup& lookup, const Candidate& candidate,
                   std::string_view file, const Rules& rules);
  Resolution choose_form(Found found, const Lookup& lookup, const Candidate& candidate,
                         std::string_view file, const Rules& rules);
  Found find_variant(const Lookup& lookup, const Candidate& candidate, std::string_view file,
                     const Rules& rules, const File& original);
  Found find_encoded(const Found& original, const Lookup& lookup, const Candidate& candidate,
                     std::string_view file);
  Found offer(Found found, const Candidate& candidate, std::string_view file,
              bool is_error_page = false);
  Visit visit_of(const Found& found, const Candidate& candidate, std::string_view file);

  Services& services_;
  Inquiry& inquiry_;
  Gate& gate_;
  ReleaseFiles release_;
  Vary vary_;
  // Buffers, so that a cached reply allocates nothing.
  config::Root root_;
  std::string way_;
  std::string tried_;
  std::string file_;
  std::string other_file_;
  std::string real_path_;
};

}  // namespace baton::http
