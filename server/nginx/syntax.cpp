#include "server/nginx/syntax.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/escape.hpp"
#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr std::size_t max_words = 1'000'000;
constexpr std::size_t max_word_size = 4096;  // As in nginx.

bool is_space(char c) {
  return contains(" \t\r\n", c);
}

/// A backslash before any other character stays, which is what lets `\.` reach a regex.
std::string unescaped(std::string_view word) {
  constexpr std::string_view escapes = "\"'\\trn";
  constexpr std::string_view meanings = "\"'\\\t\r\n";
  std::string text;
  for (std::size_t i = 0; i < word.size(); ++i) {
    const bool is_escape = word[i] == '\\' && i + 1 < word.size() && contains(escapes, word[i + 1]);
    text += is_escape ? meanings[escapes.find(word[++i])] : word[i];
  }
  return text;
}

class Parser {
 public:
  Parser(const std::string& file, std::string_view text, std::size_t& count)
      : file_(std::make_shared<std::string>(file)), rest_(without_bom(text)), count_(count) {}

  Directive parse_file() {
    Directive top{.is_block = true, .file = file_, .line = 1};
    if (contains(rest_, '\0')) fail("this is not a text file in UTF-8");
    read_block(top, 0);
    return top;
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    Directive{.file = file_, .line = line_}.fail(why);
  }

  void advance(std::size_t size) {
    const std::string_view passed = rest_.substr(0, size);
    line_ += static_cast<std::size_t>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
  }

  /// False at the end of the file.
  bool skip_blanks() {
    while (!rest_.empty() && (is_space(rest_.front()) || rest_.front() == '#')) {
      advance(rest_.front() == '#' ? rest_.find('\n') : 1);
    }
    return !rest_.empty();
  }

  void read_block(Directive& block, std::size_t depth) {
    if (depth > max_nesting) fail(fmt::format("blocks are nested over {} deep", max_nesting));
    while (skip_blanks() && rest_.front() != '}') block.children.push_back(read_directive(depth));
    if (rest_.empty() && depth > 0) block.fail("this block has no closing }");
    if (!rest_.empty() && depth == 0) fail("this } closes no block");
    advance(1);
  }

  Directive read_directive(std::size_t depth) {
    Directive directive{.file = file_, .line = line_};
    if (contains(";{", rest_.front())) fail(fmt::format("unexpected {}", rest_.front()));
    directive.name = read_word();
    while (skip_blanks() && !contains(";{}", rest_.front())) directive.args.push_back(read_word());
    if (rest_.empty() || rest_.front() == '}') directive.fail("a ; is missing");
    directive.is_block = rest_.front() == '{';
    advance(1);
    if (directive.is_block && directive.name.ends_with("_by_lua_block")) {
      skip_code();
    } else if (directive.is_block) {
      read_block(directive, depth + 1);
    }
    return directive;
  }

  void skip_code() {
    for (std::size_t open = 1; open > 0; advance(1)) {
      advance(rest_.find_first_of("{}"));
      if (rest_.empty()) fail("a block of Lua has no closing }");
      open = rest_.front() == '{' ? open + 1 : open - 1;
    }
  }

  /// A word without quotes may hold #, } and quotes, and also { as part of ${name}.
  std::size_t end_of_word(char quote) const {
    bool follows_dollar = false;
    for (std::size_t i = quote != 0 ? 1 : 0; i < rest_.size(); ++i) {
      const char c = rest_[i];
      if (quote != 0 ? c == quote : is_space(c) || c == ';' || (c == '{' && !follows_dollar))
        return i;
      follows_dollar = c == '$';
      if (c == '\\') ++i;
    }
    if (quote != 0) fail("this quote is never closed");
    return rest_.size();
  }

  std::string read_word() {
    if (++count_ > max_words) fail(fmt::format("the config has over {} words", max_words));
    const char quote = contains("\"'", rest_.front()) ? rest_.front() : '\0';
    const std::size_t quotes = quote != 0 ? 1 : 0;
    const std::size_t end = end_of_word(quote);
    if (end > max_word_size) fail(fmt::format("a word has over {} bytes", max_word_size));
    std::string word = unescaped(rest_.substr(quotes, end - quotes));
    if (!is_text(word)) fail("this is not text in UTF-8; convert the file, as with iconv");
    advance(end + quotes);
    if (quote != 0 && !rest_.empty() && !is_space(rest_.front()) &&
        !contains(";{)", rest_.front())) {
      fail("a space or a ; must follow a closing quote");
    }
    return word;
  }

  std::shared_ptr<const std::string> file_;
  std::string_view rest_;
  std::size_t& count_;
  std::size_t line_ = 1;
};

}  // namespace

const std::string& Directive::arg(std::size_t index) const {
  if (index >= args.size()) fail("an argument is missing");
  return args[index];
}

bool Directive::has_arg(std::string_view word) const {
  return std::ranges::find(args, word) != args.end();
}

std::string Directive::place() const {
  return fmt::format("{}:{}", printable(*file), line);
}

std::string Directive::text() const {
  constexpr std::size_t max_size = 110;
  std::string words = name;
  for (auto word = args.begin(); word != args.end() && words.size() <= max_size; ++word) {
    const bool needs_quotes = word->empty() || std::ranges::any_of(*word, is_space);
    words += *word == ")" ? ")" : needs_quotes ? " \"" + *word + '"' : ' ' + *word;
  }
  return printable(words, max_size);
}

void Directive::fail(std::string_view why) const {
  throw ImportError(fmt::format("{}: {}{}{}", place(), text(), name.empty() ? "" : ": ", why));
}

Directives children_named(const Directive& block, std::string_view name) {
  Directives found;
  for (const Directive& child : block.children) {
    if (child.name == name) found.push_back(&child);
  }
  return found;
}

Directive parse(const std::string& file, std::string_view text, std::size_t& count) {
  return Parser(file, text, count).parse_file();
}

bool is_among(std::string_view name, std::string_view list) {
  while (!list.empty()) {
    const std::string_view entry = take_until(list, ' ');
    if (entry.starts_with('*') ? name.ends_with(entry.substr(1))
        : entry.ends_with('*') ? name.starts_with(entry.substr(0, entry.size() - 1))
                               : name == entry) {
      return true;
    }
  }
  return false;
}

bool is_text(std::string_view text) {
  std::string one_line(text);
  std::replace_if(one_line.begin(), one_line.end(), is_space, ' ');
  return printable(one_line, std::string::npos) == one_line;
}

}  // namespace baton::nginx
