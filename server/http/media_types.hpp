#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace baton::http {

/// Maps file name extensions, in any case, to values of Content-Type.
class MediaTypes {
 public:
  MediaTypes();

  /// Text types get "; charset=utf-8" unless they have a parameter.
  void add(std::string_view extension, std::string_view type);
  const std::string& of(std::string_view path) const;

 private:
  std::unordered_map<std::string, std::string> types_;
  std::string unknown_ = "application/octet-stream";
};

}  // namespace baton::http
