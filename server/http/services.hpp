#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"
#include "core/wait.hpp"
#include "server/http/file.hpp"
#include "server/http/rule_files.hpp"

namespace baton::http {

class Inquiry;
class Relay;
class Rules;
class Site;
struct RequestContext;

struct Lookup {
  const config::Root& root;
  std::string_view path;        // Normalised. It starts with a slash, or is empty for the root.
  std::string_view media_type;  // Empty to go by the extension.
  Coding coding = Coding::identity;  // What the file on disk is encoded with.
  std::string_view default_type;     // For an extension that is not known.
  std::uint64_t read_up_to = 0;      // A file of up to this size must have its bytes in memory.
};

struct Folder {
  struct Entry {
    std::string name;
    bool is_folder = false;
    std::uint64_t size = 0;
    std::time_t modified = 0;
    std::string real_path;  // As in File.
  };

  std::vector<Entry> entries;
  std::string real_path;  // As in File.
  bool ignores_case = false;
};

/// Turns a folder into a page.
struct FolderView {
  /// It runs on a thread, perhaps after the config has been replaced, so it owns all that it uses.
  using Render = std::function<std::string(Folder)>;

  std::string key;  // Under one config, views with equal keys render one folder alike.
  std::string media_type;
  std::function<Render()> make_render;
};

struct FoundRules {
  Found::Kind kind = Found::Kind::unavailable;  // `missing` if the root has neither file.
  std::shared_ptr<const RuleFiles> files;       // For `file`.
};

struct Login {
  enum class Kind { granted, denied, not_yet };

  Kind kind = Kind::denied;
  std::string_view user;  // Lasts until the next call.
};

struct ClientCheck {
  int refusal = 0;          // A status.
  std::string_view reason;  // For a refusal.
  std::string_view subject;
};

/// Everything that a response needs from the outside world.
/// A call that takes a Wait may park it and answer `not_yet`.
class Services {
 public:
  virtual Found find(const Lookup& lookup, Wait& wait) = 0;
  virtual Found list(const Lookup& lookup, const FolderView& view, Wait& wait) = 0;
  virtual FoundRules find_rules(const config::Root& root, Wait& wait) = 0;
  /// `original`, which `lookup` found, in one of the codings. With any result but `file` and
  /// `not_yet`, it is to be sent as it is.
  virtual Found encode(const Lookup& lookup, const std::shared_ptr<const File>& original,
                       const AcceptedCodings& accepted, Wait& wait) = 0;
  /// Readies a request for the backend of `rules`, which is to be asked for `target`.
  virtual std::unique_ptr<Relay> forward(const Inquiry& inquiry, const Rules& rules,
                                         std::string_view target) = 0;

  virtual const config::Users& users(const config::SecretFile& file) = 0;
  virtual Login log_in(const config::Users& users, std::string_view authorization, Wait& wait) = 0;
  /// The answer to a challenge of baton's own orders (RFC 8555 §8.3), or empty if it makes none.
  /// It may park the context's Wait.
  virtual std::string key_authorization(std::string_view host, std::string_view token,
                                        RequestContext& context) = 0;
  /// For a request to a site with `client_ca`.
  virtual ClientCheck check_client(const RequestContext& context) = 0;
  virtual bool certificate_covers(const Site& site, std::string_view host) = 0;
  /// Counts one request under the rule `rule_id`. Returns 0, or how long the client must hold off.
  virtual Duration charge(std::uint64_t rule_id, const config::Rate& rate,
                          const IpAddress& client) = 0;

 protected:
  ~Services() = default;
};

}  // namespace baton::http
