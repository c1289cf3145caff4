#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>

#include "core/content.hpp"

namespace baton::http {

/// One version of a file, with its header fields built ahead.
struct File {
  std::shared_ptr<const Content> content;
  std::uint64_t size = 0;
  std::time_t modified = 0;
  std::string tag;  // A strong entity tag, with its quotes.
  std::string media_type;

  /// The fields of a 200. Its first `validators_size` bytes are ETag and Last-Modified.
  std::string fields;
  std::size_t validators_size = 0;

  /// Call this once the members above `fields` are set.
  void build_fields();
  std::string_view validators() const { return {fields.data(), validators_size}; }
  bool is_html() const { return media_type.starts_with("text/html"); }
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
};

}  // namespace baton::http
