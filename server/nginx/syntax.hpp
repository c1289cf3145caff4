#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// nginx's config syntax: words, quotes, comments and blocks. It gives no directive a meaning.
namespace baton::nginx {

/// Ends the import: nginx would not accept the config either, or it is past a limit.
class ImportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Stops one directive, and says why. It is what baton's own value parsers throw.
using Untranslatable = std::invalid_argument;

struct Directive {
  std::string name;
  std::vector<std::string> args;
  std::vector<Directive> children;
  bool is_block = false;
  std::shared_ptr<const std::string> file;
  std::size_t line = 0;

  /// Throws ImportError if there is no such argument.
  const std::string& arg(std::size_t index) const;
  bool has_arg(std::string_view word) const;
  /// "FILE:LINE"
  std::string place() const;
  /// The name and the arguments, on one line of bounded length.
  std::string text() const;
  [[noreturn]] void fail(std::string_view why) const;
};

using Directives = std::vector<const Directive*>;

/// The directives of that name directly in `block`.
Directives children_named(const Directive& block, std::string_view name);

constexpr std::size_t max_nesting = 32;

/// The file as a block. `count` counts the words of all files of one config, against a limit.
Directive parse(const std::string& file, std::string_view text, std::size_t& count);

/// `list` has names with spaces between them. A * at either end of one stands for any text.
bool is_among(std::string_view name, std::string_view list);
/// Whether `text` is UTF-8 with no control characters but tabs and line ends.
bool is_text(std::string_view text);

}  // namespace baton::nginx
