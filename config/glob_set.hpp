#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "config/glob.hpp"
#include "core/boxed.hpp"
#include "core/text.hpp"

namespace baton::config {

/// Matches a path against many globs at once, by walking a trie of their segments. The cost follows
/// the path's length, and not the number of globs that do not match.
class GlobSet {
 public:
  using Ids = std::vector<std::uint32_t>;

  void add(const Glob& glob, std::uint32_t id);
  /// Appends the ids of the globs that match, in no order. Any thread may call it.
  void match(std::string_view path, Ids& ids) const;

 private:
  struct Edge {
    Glob::Segment segment;
    std::uint32_t node;
  };

  /// Edges, by the literal text at one end of their segment.
  struct Index {
    std::unordered_map<std::string, std::vector<Edge>, StringHash, std::equal_to<>> edges;
    std::set<std::size_t> key_sizes;
  };

  struct Node {
    Boxed<Index> by_start;
    Boxed<Index> by_end;
    std::uint32_t any_depth = 0;  // The node after a `**`; 0 for none.
    bool repeats = false;         // This is such a node.
    Ids ids;
  };

  std::uint32_t child(std::uint32_t parent, const Glob::Segment& segment);
  void enter(std::uint32_t node, Ids& nodes) const;
  void follow(const Index& index, bool from_start, std::string_view name, Ids& nodes) const;

  std::vector<Node> nodes_{1};
};

}  // namespace baton::config
