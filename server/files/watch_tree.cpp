#include "server/files/watch_tree.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "core/text.hpp"

namespace baton::files {

struct WatchedNode : Pinned, std::enable_shared_from_this<WatchedNode> {
  WatchedNode(WatchTree& owner, const ChangeQueue::Inode& found) : tree(&owner), inode(found) {}
  ~WatchedNode() {
    if (tree != nullptr) tree->detach(*this);
  }

  WatchTree* tree;           // Null once it is lost.
  ChangeQueue::Inode inode;  // Unwatchable too if the watch was refused.
  int watch = -1;
  std::shared_ptr<WatchedNode> parent;
  std::string name;  // Empty for /, and for an open file.
  std::map<std::string_view, WatchedNode*> children;
  std::string link_target;

  PathWatch::Counts counts;
  TimePoint writer_began;
  TimePoint last_write;
  bool has_writer = false;  // It was written to, and has not been closed since.
  bool is_open_file = false;
  bool was_used = true;  // Since the last sweep.
};

namespace {

constexpr Duration sweep_interval = 60s;
// Longer than a pause, or a writer that waits for each of our replies would seem new every time.
constexpr Duration max_silence = 1s;
constexpr std::size_t max_detours = 40;  // The kernel's own limit for links.

/// Empty for /.
std::string path_of(const WatchedNode& node) {
  return node.parent ? path_of(*node.parent) + "/" + node.name : "";
}

std::string read_link(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

void collect_idle(WatchedNode& node, std::vector<std::shared_ptr<WatchedNode>>& idle) {
  if (!std::exchange(node.was_used, false) && node.children.empty()) {
    idle.push_back(node.shared_from_this());
  }
  for (const auto& [name, child] : node.children) collect_idle(*child, idle);
}

}  // namespace

bool PathWatch::is_for_inode(std::uint64_t device, std::uint64_t number) const {
  return kind_ == Kind::file && end_->inode.device == device && end_->inode.number == number;
}

bool PathWatch::is_in_place() const {
  // Any new name counts, since a folder may ignore case.
  if (is_empty() || end_->tree == nullptr || (is_for_missing_path() && has_events())) return false;
  return std::ranges::all_of(detours_, [](const auto& node) { return node->tree != nullptr; });
}

bool PathWatch::has_events() const {
  return end_->counts.events != forgotten_.events;
}

bool PathWatch::was_written() const {
  return end_->counts.writes != forgotten_.writes;
}

bool PathWatch::had_attributes_set() const {
  return end_->counts.attributes != forgotten_.attributes;
}

bool PathWatch::met_writer_since(TimePoint earliest) const {
  return kind_ == Kind::file && (end_->has_writer || was_written()) &&
         end_->writer_began > earliest;
}

void PathWatch::forget_events() {
  forgotten_ = end_->counts;
  quiet_at_ = 0;
}

void PathWatch::note_use() const {
  end_->was_used = true;
  for (const auto& node : detours_) node->was_used = true;
}

WatchTree::WatchTree(EventLoop& loop, ChangeQueue& queue, std::size_t max_watches)
    : loop_(loop),
      queue_(queue),
      max_watches_(max_watches),
      sweep_(loop.timers(), [this] { sweep(); }) {}

PathWatch WatchTree::watch(std::string_view full_path) {
  PathWatch watch;
  Node& at = watch.end_ = top();
  std::string expanded;
  std::string_view rest = full_path;
  bool is_missing = false;
  while (!rest.empty() && at->inode.type == InodeType::folder &&
         watch.detours_.size() < max_detours) {
    const std::string_view name = take_until(rest, '/');
    if (name.empty() || name == ".") continue;
    Node next = name != ".." ? child_of(at, name) : at->parent ? at->parent : at;
    is_missing = next == nullptr;
    if (is_missing) break;
    if (name == "..") watch.detours_.push_back(at);
    if (next->inode.type != InodeType::link) {
      at = std::move(next);
      continue;
    }
    expanded = next->link_target + "/" + std::string(rest);
    rest = expanded;
    if (rest.starts_with('/')) at = top();
    watch.detours_.push_back(std::move(next));
  }
  using enum PathWatch::Kind;
  const bool is_file = rest.empty() && at->inode.type == InodeType::file;
  watch.kind_ = is_missing ? missing : is_file ? file : refused;
  watch.forget_events();
  if (!sweep_.running()) sweep_.start(sweep_interval);
  return watch;
}

PathWatch WatchTree::watch_open_file(int fd) {
  PathWatch watch;
  if (watch_count() >= limit()) return watch;
  const ChangeQueue::Inode inode = queue_.examine(fd);
  if (inode.type != InodeType::file) return watch;
  look();  // If its path is watched too, earlier events may be waiting under the same number.
  const int number = queue_.add_watch(fd);
  if (number < 0) return watch;
  watch.kind_ = PathWatch::Kind::file;
  watch.end_ = std::make_shared<WatchedNode>(*this, inode);
  watch.end_->is_open_file = true;
  attach(*watch.end_, number);
  return watch;
}

void WatchTree::distrust(const PathWatch& watch) {
  lose(*watch.end_);
}

WatchTree::Node WatchTree::top() {
  Node node = top_.lock();
  if (!node || node->tree == nullptr) top_ = node = make_node("/", queue_.examine("/"));
  return node;
}

/// Null if there is no such name.
WatchTree::Node WatchTree::child_of(const Node& folder, std::string_view name) {
  if (const auto known = folder->children.find(name); known != folder->children.end()) {
    return known->second->shared_from_this();
  }
  const std::string path = path_of(*folder).append("/").append(name);
  const ChangeQueue::Inode inode = queue_.examine(path);
  if (inode.type == InodeType::missing) return nullptr;
  Node node = make_node(path, inode);
  node->parent = folder;
  node->name = name;
  folder->children.emplace(node->name, node.get());
  return node;
}

/// A refusal gets a node too, so that the paths below it do not each ask again.
WatchTree::Node WatchTree::make_node(const std::string& path, const ChangeQueue::Inode& inode) {
  auto node = std::make_shared<WatchedNode>(*this, inode);
  if (inode.type == InodeType::link) node->link_target = read_link(path);
  const bool has_room = watch_count() < limit() - limit() / 8;  // The rest is for downloads.
  const bool can_watch = inode.type != InodeType::unwatchable && has_room &&
                         (inode.type != InodeType::link || !node->link_target.empty());
  const int watch = can_watch ? queue_.add_watch(path, inode.type) : -1;
  if (watch < 0) {
    node->inode = {};
  } else {
    attach(*node, watch);
  }
  return node;
}

void WatchTree::attach(WatchedNode& node, int watch) {
  node.watch = watch;
  nodes_by_watch_.emplace(watch, &node);
}

void WatchTree::detach(WatchedNode& node) {
  node.tree = nullptr;
  if (node.parent) node.parent->children.erase(node.name);
  if (node.watch < 0) return;
  const auto [first, last] = nodes_by_watch_.equal_range(node.watch);
  nodes_by_watch_.erase(
      std::find_if(first, last, [&](const auto& entry) { return entry.second == &node; }));
  if (!nodes_by_watch_.contains(node.watch)) queue_.remove_watch(node.watch);
}

void WatchTree::look() {
  const ChangeQueue::Losses losses =
      queue_.take([this](const ChangeQueue::Event& event) { handle(event); });
  if (losses.events) lose_all();
  for (const std::string& path : losses.mount_points) check_mount_point(path);
}

/// Loses the watches at and below `path`, unless it still leads where it did.
void WatchTree::check_mount_point(const std::string& path) {
  const Node top = top_.lock();
  WatchedNode* node = top.get();
  for (std::string_view rest = path; node != nullptr && !rest.empty();) {
    const std::string_view name = take_until(rest, '/');
    const auto child = node->children.find(name);
    if (!name.empty()) node = child != node->children.end() ? child->second : nullptr;
  }
  if (node != nullptr && (node->watch < 0 || queue_.examine(path) != node->inode)) lose(*node);
}

void WatchTree::handle(const ChangeQueue::Event& event) {
  std::vector<Node> nodes;
  for (auto [entry, end] = nodes_by_watch_.equal_range(event.watch); entry != end; ++entry) {
    nodes.push_back(entry->second->shared_from_this());
  }
  for (const Node& node : nodes) {
    event.name.empty() ? handle_inode(*node, event.mask) : handle_entry(*node, event);
  }
  ++changes_;
}

void WatchTree::handle_entry(WatchedNode& folder, const ChangeQueue::Event& event) {
  if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0) ++folder.counts.events;
  const auto child = folder.children.find(event.name);
  if (child == folder.children.end()) return;
  // A child with a watch of its own is told of its attributes there.
  if ((event.mask & IN_ATTRIB) == 0 || child->second->watch < 0) lose(*child->second);
}

void WatchTree::handle_inode(WatchedNode& node, std::uint32_t mask) {
  const std::uint32_t survivable =
      IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | (node.is_open_file ? IN_MOVE_SELF : 0);
  if (node.inode.type != InodeType::file || (mask & ~survivable) != 0) return lose(node);
  ++node.counts.events;
  if ((mask & IN_ATTRIB) != 0) ++node.counts.attributes;
  if ((mask & IN_MODIFY) != 0) {
    ++node.counts.writes;
    // Some changes count as writes and have no close, so one after a silence starts anew.
    const bool was_silent = loop_.now() - std::exchange(node.last_write, loop_.now()) > max_silence;
    if (!std::exchange(node.has_writer, true) || was_silent) node.writer_began = loop_.now();
  }
  if ((mask & IN_CLOSE_WRITE) != 0) node.has_writer = false;
}

void WatchTree::lose(WatchedNode& node) {
  if (node.tree == nullptr) return;
  const Node held = node.shared_from_this();  // Its children may be all that holds it.
  while (!node.children.empty()) lose(*node.children.begin()->second);
  detach(node);
  node.parent.reset();
  ++changes_;
}

void WatchTree::lose_all() {
  if (const Node node = top_.lock()) lose(*node);
  while (!nodes_by_watch_.empty()) lose(*nodes_by_watch_.begin()->second);
}

/// Makes room for the files that are in demand now, and lets refused ones try again.
void WatchTree::sweep() {
  std::vector<Node> idle;
  if (const Node node = top_.lock()) collect_idle(*node, idle);
  for (const Node& node : idle) lose(*node);
  if (watch_count() > 0) sweep_.start(sweep_interval);
}

}  // namespace baton::files
