#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>

#include "core/clock.hpp"
#include "server/http/coding.hpp"
#include "server/http/content.hpp"
#include "server/http/fields.hpp"

namespace baton::http {

/// One version of a file in one coding, with its header fields built ahead.
struct File {
  std::shared_ptr<const Content> content;
  std::uint64_t size = 0;
  std::time_t modified = 0;  // 0 if it has no date.
  std::string tag;           // A strong entity tag, with its quotes.
  std::string media_type;
  Coding coding = Coding::identity;

  // A compressed form has the validators of its original: see stand_for().
  mutable FieldBlock validators;  // ETag and Last-Modified.
  FieldBlock fields;              // The other fields of a 200.
  bool compressible = false;

  /// If a link or another spelling led here: the file's own path below the root, whose guards apply
  /// too.
  std::string real_path;
  bool ignores_case = false;      // Its path opens in any case, so guards apply in any case.
  bool is_precompressed = false;  // Encoded already on disk, as app.js.gz is.
  bool is_growing = false;        // Its last change only added to its end.
  bool is_read_only = false;      // For everyone, as the files of a release are.
  std::time_t written = 0;        // Its mtime, which `modified` may differ from.
  std::time_t changed = 0;        // Its ctime.
  /// For each coding, until when the encoder need not look for a precompressed file again.
  mutable std::array<TimePoint, codings.size() + 1> no_precompressed_until{};
  /// The same for the forms that a release stores. In the place of `identity` is its record.
  mutable std::array<std::time_t, codings.size() + 1> no_release_data_until{};
  /// In a quick form: for each coding, the requests that would have liked the best form in it.
  mutable std::array<std::uint8_t, codings.size() + 1> requests_wanting{};
  /// The tag and the date that `validators` were made from.
  mutable std::pair<std::string, std::time_t> validated;

  /// Call this once the members above `validators` are set.
  void build_fields();
  /// Makes `validators` those of a form of `original`. For the loop's thread only.
  void stand_for(const File& original) const;
};

/// The tag of every form in `coding` of the content that has the strong `tag`: W/"hash-br". It is
/// weak, because those forms differ in their bytes (RFC 9110 §8.8.1).
std::string tag_of_form(std::string_view tag, Coding coding);

/// What a path leads to.
struct Found {
  enum class Kind {
    file,
    folder,
    missing,      // Or something that is never served, such as a device or a link out of the root.
    forbidden,    // By the file's permissions.
    unavailable,  // For now: descriptors or memory ran out.
    failed,
    not_yet,  // The request is parked. Ask again when it is woken.
  };

  Kind kind = Kind::missing;
  std::shared_ptr<const File> file;
  std::string_view reason;  // A fixed phrase, if there is more to say than `kind` does.
};

}  // namespace baton::http
