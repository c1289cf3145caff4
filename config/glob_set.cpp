#include "config/glob_set.hpp"

#include <algorithm>

namespace baton::config {

void GlobSet::add(const Glob& glob, std::uint32_t id) {
  std::uint32_t node = 0;
  for (const Glob::Segment& segment : glob.segments()) {
    node = child(node, segment);
    if (node == nodes_.size()) nodes_.emplace_back().repeats = segment.is_any_depth();
  }
  nodes_[node].ids.push_back(id);
}

/// A new child gets the next free number, and the caller makes it.
std::uint32_t GlobSet::child(std::uint32_t parent, const Glob::Segment& segment) {
  const auto fresh = static_cast<std::uint32_t>(nodes_.size());
  Node& node = nodes_[parent];
  if (segment.is_any_depth()) return node.any_depth != 0 ? node.any_depth : node.any_depth = fresh;
  const bool from_start = segment.literals.front().size() >= segment.literals.back().size();
  const std::string& key = from_start ? segment.literals.front() : segment.literals.back();
  Boxed<Index>& index = from_start ? node.by_start : node.by_end;
  if (!index) index = Index();
  index->key_sizes.insert(key.size());
  std::vector<Edge>& edges = index->edges[key];
  for (const Edge& edge : edges) {
    if (edge.segment == segment) return edge.node;
  }
  edges.push_back({segment, fresh});
  return fresh;
}

void GlobSet::match(std::string_view path, Ids& ids) const {
  thread_local Ids active;  // These are kept so that a match allocates nothing.
  thread_local Ids next;
  active.clear();
  enter(0, active);
  while (!path.empty()) {
    const std::string_view name = path.substr(1, path.find('/', 1) - 1);
    path.remove_prefix(1 + name.size());
    next.clear();
    for (const std::uint32_t number : active) {
      const Node& node = nodes_[number];
      if (node.repeats) enter(number, next);
      if (node.by_start) follow(*node.by_start, true, name, next);
      if (node.by_end) follow(*node.by_end, false, name, next);
    }
    active.swap(next);
  }
  for (const std::uint32_t number : active) {
    ids.insert(ids.end(), nodes_[number].ids.begin(), nodes_[number].ids.end());
  }
}

void GlobSet::enter(std::uint32_t node, Ids& nodes) const {
  if (std::find(nodes.begin(), nodes.end(), node) != nodes.end()) return;
  nodes.push_back(node);
  if (nodes_[node].any_depth != 0) enter(nodes_[node].any_depth, nodes);  // It may match nothing.
}

void GlobSet::follow(const Index& index, bool from_start, std::string_view name, Ids& nodes) const {
  for (const std::size_t size : index.key_sizes) {
    if (size > name.size()) break;
    const auto found = index.edges.find(name.substr(from_start ? 0 : name.size() - size, size));
    if (found == index.edges.end()) continue;
    for (const Edge& edge : found->second) {
      if (edge.segment.matches(name)) enter(edge.node, nodes);
    }
  }
}

}  // namespace baton::config
