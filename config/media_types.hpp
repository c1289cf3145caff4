#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace baton::config {

/// Maps file names, by their extension in any case, to values of Content-Type.
class MediaTypes {
 public:
  MediaTypes();

  /// Text types get "; charset=utf-8" unless they have a parameter.
  void add(std::string_view extension, std::string_view type);
  const std::string& of(std::string_view path) const;
  bool knows(std::string_view path) const { return &of(path) != &unknown_; }
  bool operator==(const MediaTypes&) const = default;

 private:
  void add_table(std::string_view lines);
  const std::string* find(std::string_view name) const;

  std::unordered_map<std::string, std::string> types_;
  std::string unknown_ = "application/octet-stream";
};

bool is_compressible(std::string_view media_type);

/// Whether the file is an SVG image in gzip, which browsers show only if gzip is its coding.
bool is_svgz(std::string_view path, std::string_view media_type);

}  // namespace baton::config
