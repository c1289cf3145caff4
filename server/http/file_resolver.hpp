#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/http/access_check.hpp"
#include "server/http/target.hpp"

namespace baton::http {

/// What a path stands for.
struct Resolution {
  enum class Kind {
    missing,
    file,
    folder,  // One that was asked for without its slash.
    error,
    parked,
  };

  Kind kind = Kind::missing;
  std::shared_ptr<const File> file;
  const Rules* rules = nullptr;         // Those of the file, under both its names.
  bool is_svgz = false;                 // Whether the file needs gzip declared as its coding.
  Error error = {404, "no such file"};  // Also for `missing`.
};

/// Chooses the file for one request: by its name, `try`, an index, a clean URL, a listing or an
/// app's fallback, and in the best format and coding. Each file that it gives has passed the access
/// check.
class FileResolver {
 public:
  /// Buffers that outlast the request, so that a cached reply allocates nothing.
  struct Scratch {
    std::string candidate;
    std::string alias;
    std::string rewritten;
    std::string variant;
    config::Root root;
  };

  /// `host` has no port.
  FileResolver(Backend& backend, Router& router, Scratch& scratch, AccessCheck& access,
               const Request& request, std::string_view host, RequestContext& context)
      : backend_(backend),
        router_(router),
        scratch_(scratch),
        access_(access),
        request_(request),
        host_(host),
        context_(context) {}

  Resolution resolve(const Target& target, const Rules& rules);
  /// What `spa` sends for a path that has no file.
  Resolution resolve_app(const Rules& rules, std::string_view path);
  /// The file at `path`, under its own root and guards, to be sent for the path `asked`.
  Resolution resolve_rewrite(std::string_view asked, std::string_view path);
  /// Just the file of that name, even if its path is guarded. See is_acme_challenge().
  Resolution resolve_challenge(const Target& target, const Rules& rules);
  /// The page that `rules` name for `status`. Anything but a file or `not_yet` means none.
  Found find_error_page(const Rules& rules, int status);
  /// The same for a page that a rule file names, perhaps by its clean URL or its folder.
  Found find_deployed_page(std::string_view path);

  /// Null if there is none, or if the host cannot name a folder. It lasts until the next call.
  const config::Root* root_of(const Rules& rules);
  /// What HeadersFile gave for the request. It must outlive this.
  void set_deployed_headers(std::string_view lines) { deployed_headers_ = lines; }

  /// The request fields that the choice has depended on so far.
  Vary vary() const { return vary_; }

 private:
  std::string_view why_unserved(std::string_view path, const Rules& rules) const;
  Found find(const Lookup& lookup);
  Found find_page(std::string_view page);
  Resolution try_each(const Target& target, const Rules& rules);
  Resolution try_name(const Rules& rules, std::string_view asked, std::string_view path);
  Resolution try_index(const Rules& rules, std::string_view asked, std::string_view folder);
  Resolution try_listing(const Rules& rules, const Target& target);
  Resolution try_file(const Rules& rules, std::string_view asked, std::string_view path);
  Resolution check(Found found, const Lookup& lookup, std::string_view path, const Rules& rules);
  Found find_variant(const Lookup& original, std::string_view path, const Rules& rules);
  Found find_encoded(const Found& original, const Lookup& lookup, std::string_view path);
  std::string_view real_path(const File& file, std::string_view path, std::string_view in_root);

  Backend& backend_;
  Router& router_;
  Scratch& scratch_;
  AccessCheck& access_;
  const Request& request_;
  std::string_view host_;
  RequestContext& context_;
  std::string_view deployed_headers_;
  Vary vary_;
};

}  // namespace baton::http
