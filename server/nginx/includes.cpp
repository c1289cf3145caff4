#include "server/nginx/includes.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "config/includes.hpp"
#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr std::size_t max_include_depth = 16;

std::string folder_of(const std::string& path) {
  return path.substr(0, std::min(path.rfind('/'), path.size()));
}

/// The output of `nginx -T`: each file once, after a line that names it.
struct Dump {
  std::string first;
  std::map<std::string, std::string> files;

  explicit Dump(std::string_view text) {
    constexpr std::string_view mark = "# configuration file ";
    std::string* content = nullptr;
    for (text = without_bom(text); !text.empty();) {
      const std::string_view line = take_line(text);
      if (line.starts_with(mark) && line.ends_with(':')) {
        const std::string name(line.substr(mark.size(), line.size() - mark.size() - 1));
        const std::string path = config::absolute_path("", name);
        if (first.empty()) first = path;
        content = &(files[path] = "");
      } else if (line.starts_with("nginx: ")) {
        continue;  // What nginx wrote to stderr.
      } else if (content != nullptr) {
        content->append(line) += '\n';
      } else if (line.substr(0, line.find('#')).find_first_of(";{") != line.npos) {
        return;  // A directive, and not a comment or a pasted command, so this is no dump.
      }
    }
  }

  std::vector<std::string> find(const std::string& pattern) const {
    const std::string start = pattern.substr(0, pattern.find_first_of("*?[\\"));
    std::vector<std::string> paths;
    for (auto file = files.lower_bound(start);
         file != files.end() && file->first.starts_with(start); ++file) {
      if (::fnmatch(pattern.c_str(), file->first.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0) {
        paths.push_back(file->first);
      }
    }
    return paths;
  }

  std::string read(const std::string& path) const {
    if (!files.contains(path))
      throw std::runtime_error(path + " is not in this output of nginx -T");
    return files.at(path);
  }
};

class Includer {
 public:
  Includer(const Files& files, Report& report) : files_(files), report_(report) {}

  Tree read(const std::string& path, std::string_view text) {
    Directive top = parse(path, text, words_);
    folder_ = folder_of(path);
    // A server file lies in a folder such as sites-available, beside which nginx.conf is.
    const auto has_main_file = [&](const std::string& folder) {
      return !files_.find(config::glob_escaped(folder) + "/nginx.conf").empty();
    };
    if (children_named(top, "http").empty() && !has_main_file(folder_) &&
        has_main_file(folder_of(folder_))) {
      folder_ = folder_of(folder_);
    }
    size_ = text.size();
    open_ = {path};
    expand(top, 0);
    return {std::move(top), folder_};
  }

 private:
  void expand(Directive& block, std::size_t depth) {
    if (depth > max_nesting) block.fail(fmt::format("blocks are nested over {} deep", max_nesting));
    std::vector<Directive> children;
    for (Directive& child : block.children) {
      if (child.name == "include" && include(child, depth, children)) continue;
      expand(child, child.is_block ? depth + 1 : depth);
      children.push_back(std::move(child));
    }
    block.children = std::move(children);
  }

  std::vector<std::string> paths_of(const Directive& include) {
    const std::string& name = include.arg(0);
    if (name.find_first_of("*?[") == name.npos) return {config::absolute_path(folder_, name)};
    std::vector<std::string> paths =
        files_.find(config::absolute_path(config::glob_escaped(folder_), name));
    if (paths.empty()) report_.differs(include, "no file matches, so nothing was included");
    return paths;
  }

  /// False if a file could not be read.
  bool include(const Directive& include, std::size_t depth, std::vector<Directive>& out) try {
    if (include.args.size() != 1 || include.is_block)
      include.fail("it takes one file; is a ; missing?");
    bool is_whole = true;
    for (const std::string& path : paths_of(include))
      is_whole &= add_file(include, path, depth, out);
    return is_whole;
  } catch (const std::invalid_argument& error) {
    return give_up(include, error.what());
  }

  bool add_file(const Directive& include, const std::string& path, std::size_t depth,
                std::vector<Directive>& out) {
    if (std::ranges::count(open_, path) > 0) include.fail("the file includes itself");
    if (open_.size() > max_include_depth) {
      include.fail(fmt::format("includes are nested over {} deep", max_include_depth));
    }
    std::string text;
    try {
      text = files_.read(path);
    } catch (const std::runtime_error& error) {
      return give_up(include, error.what());
    }
    if ((size_ += text.size() + path.size()) > max_input_size) {
      include.fail(
          fmt::format("with its includes, the config has over {} MiB", max_input_size >> 20));
    }
    Directive file = parse(path, text, words_);
    open_.push_back(path);
    expand(file, depth);
    open_.pop_back();
    std::move(file.children.begin(), file.children.end(), std::back_inserter(out));
    return true;
  }

  /// True for the stock files that a config can do without.
  bool give_up(const Directive& include, std::string_view why) {
    const std::string name = '/' + include.arg(0);
    if (name.ends_with("/mime.types") || name.ends_with("/options-ssl-nginx.conf")) {
      report_.differs(include, "it could not be read, and is taken to be the usual file");
      return true;
    }
    report_.stop(include, fmt::format("{}, and it could hold a guard", why));
    return false;
  }

  const Files& files_;
  Report& report_;
  std::string folder_;
  std::vector<std::string> open_;
  std::size_t size_ = 0;
  std::size_t words_ = 0;
};

}  // namespace

Tree read_tree(const std::string& path, std::string_view text, const Files& files, Report& report) {
  const Dump dump(text);
  if (dump.first.empty()) return Includer(files, report).read(path, text);
  const Files dumped{[&](const std::string& pattern) { return dump.find(pattern); },
                     [&](const std::string& name) { return dump.read(name); }};
  return Includer(dumped, report).read(dump.first, dump.read(dump.first));
}

}  // namespace baton::nginx
