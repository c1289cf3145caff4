#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace baton::config {

struct Source {
  std::string name;    // As errors show it. Empty for a config that was made from flags.
  std::string folder;  // Where relative paths start.
  std::string text;
  bool is_effective = false;  // Made by baton from a config that was within the limits.
  bool is_included = false;
};

struct Position {
  std::shared_ptr<const Source> source;
  std::uint32_t line = 0;    // From 1; 0 stands for the whole file.
  std::uint32_t column = 0;  // From 1, in characters.

  /// "FILE:LINE:COLUMN"
  std::string text() const;
  std::string file_and_line() const { return source->name + ":" + std::to_string(line); }
};

/// Holds every error of a config, ready to print.
class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Collects errors and warnings, so that one run reports them all.
class Diagnostics {
 public:
  void add(Position where, std::string message);
  void warn(const Position& where, std::string message);
  /// Each as "FILE:LINE: message".
  std::vector<std::string> warnings() const;
  void throw_if_any();
  bool empty() const { return errors_.empty(); }

 private:
  struct Error {
    Position where;
    std::string message;
  };

  std::vector<Error> errors_;
  std::vector<std::string> warnings_;
  std::size_t warning_count_ = 0;
};

}  // namespace baton::config
