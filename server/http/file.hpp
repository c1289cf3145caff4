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

  FieldBlock validators;  // ETag and Last-Modified.
  FieldBlock fields;      // Those of a 200, the validators included.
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
  /// For each coding, until when the backend need not look for a precompressed file again.
  mutable std::array<TimePoint, codings.size() + 1> no_precompressed_until{};
  /// The same for the forms that a release stores. In the place of `identity` is its record.
  mutable std::array<std::time_t, codings.size() + 1> no_release_data_until{};

  /// Call this once the members above `validators` are set.
  void build_fields();
};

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
