#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "server/http/inquiry.hpp"
#include "server/http/services.hpp"

namespace baton::http {

/// What a release says about one of its immutable files.
struct Asset {
  bool has_expired = false;     // It is from an earlier release, and has been kept long enough.
  std::string_view dictionary;  // The value of Use-As-Dictionary, or empty.
};

/// Finds what a release has stored about a file. Each name depends on the file's content, so
/// nothing is found for a file that was edited afterwards.
///
/// The files of a release are read-only. No other file is asked about, so other sites pay nothing.
class ReleaseFiles {
 public:
  ReleaseFiles(Services& services, Inquiry& inquiry) : services_(services), inquiry_(inquiry) {}

  /// Gives `file` if `original` is immutable, and then sets `asset` until the next call.
  Found::Kind find_asset(const Lookup& lookup, const File& original, Asset& asset);
  /// The delta from a dictionary that the client holds (RFC 9842), or else a compressed form.
  /// Gives `missing` for all but `not_yet` and a file.
  Found find_form(const Lookup& lookup, const File& original, std::span<const Coding> accepted);

 private:
  Found find_delta(const Lookup& lookup, const File& original);
  Found find_unless_absent(const Lookup& lookup, const File& original, std::string_view ending,
                           Coding coding);
  Found find(const Lookup& lookup, const File& original, std::string_view ending, Coding coding);

  Services& services_;
  Inquiry& inquiry_;
  std::shared_ptr<const File> record_;
  std::string path_;  // A buffer.
};

}  // namespace baton::http
