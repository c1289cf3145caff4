#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/event_loop.hpp"
#include "server/files/change_queue.hpp"

namespace baton::files {

struct WatchedNode;

/// Keeps the watches on all that one path depends on, and tells what they have seen.
/// Whatever is read from the path after this was made holds for as long as this is quiet.
/// For the loop's thread only. All that it says is as of the tree's last look at the queue.
class PathWatch {
 public:
  /// False if there is no watch, or if it was refused. It stays true when the watch is lost.
  bool was_granted() const { return kind_ == Kind::file || kind_ == Kind::missing; }
  bool is_empty() const { return kind_ == Kind::none; }
  bool is_for_missing_path() const { return kind_ == Kind::missing; }
  bool is_for_inode(std::uint64_t device, std::uint64_t number) const;

  /// Whether the path still leads to the same file, or to nothing, or to the same refusal.
  bool is_in_place() const;
  // For a file that is in place: what has happened to it, but for the events it has forgotten.
  bool has_events() const;
  bool was_written() const;
  bool had_attributes_set() const;
  /// Whether a writer is at work or has left an event, and began after `earliest`.
  bool met_writer_since(TimePoint earliest) const;

  /// Makes it quiet again: from now on it tells only of later events.
  void forget_events();
  /// Spares it from the next sweep, which each minute gives unused watches back to the kernel.
  void note_use() const;

 private:
  friend class WatchTree;
  enum class Kind : std::uint8_t { none, refused, file, missing };

  struct Counts {
    std::uint32_t events = 0;  // For a folder, only those that added a name.
    std::uint32_t writes = 0;
    std::uint32_t attributes = 0;
  };
  friend struct WatchedNode;

  std::uint64_t quiet_at_ = 0;  // The tree's count of changes when this was last found quiet.
  Kind kind_ = Kind::none;
  Counts forgotten_;                  // The end's counts as of forget_events().
  std::shared_ptr<WatchedNode> end_;  // The file, or the last folder. It holds those above it.
  std::vector<std::shared_ptr<WatchedNode>> detours_;  // Links, and folders left by "..".
};

/// The watched part of the file system, from / down, with one node for each name.
///
/// A folder is watched before any name in it is looked up, so no change can fall in between. A
/// node lives as long as a PathWatch needs it, and is lost with all below it when its name, its
/// permissions or the mount there changes, or when events were lost.
class WatchTree : Pinned {
 public:
  /// `queue` must outlive this. Its share of watches is a limit too.
  WatchTree(EventLoop& loop, ChangeQueue& queue, std::size_t max_watches = SIZE_MAX);
  ~WatchTree() { lose_all(); }

  bool is_usable() const { return queue_.max_watches() > 0; }
  int descriptor() const { return queue_.descriptor(); }
  std::size_t watch_count() const { return nodes_by_watch_.size(); }

  /// It looks up names as stat does, so the kernel should have them cached.
  PathWatch watch(std::string_view full_path);
  /// Follows the inode, whatever becomes of its names.
  PathWatch watch_open_file(int fd);
  /// Gives up a watch that has turned out not to be on what its path leads to.
  void distrust(const PathWatch& watch);

  /// Takes all that the kernel has queued.
  void look();
  /// The same, unless that has been done for the requests of `turn`. A turn reads all its requests
  /// before it answers any, so this must be called only to answer one.
  void look_for(std::uint64_t turn) {
    if (looked_in_turn_ >= turn) return;
    looked_in_turn_ = loop_.turn_number();
    look();
  }

  /// Whether a granted watch is still in place, and has no events.
  bool is_quiet(PathWatch& watch) const {
    if (watch.quiet_at_ == changes_) return true;
    if (!watch.is_in_place() || watch.has_events()) return false;
    watch.quiet_at_ = changes_;
    return true;
  }

 private:
  friend struct WatchedNode;
  using Node = std::shared_ptr<WatchedNode>;

  std::size_t limit() const { return std::min(max_watches_, queue_.max_watches()); }
  Node top();
  Node child_of(const Node& folder, std::string_view name);
  Node make_node(const std::string& path, const ChangeQueue::Inode& inode);
  void attach(WatchedNode& node, int watch);
  void detach(WatchedNode& node);
  void handle(const ChangeQueue::Event& event);
  void handle_entry(WatchedNode& folder, const ChangeQueue::Event& event);
  void handle_inode(WatchedNode& node, std::uint32_t mask);
  void check_mount_point(const std::string& path);
  void lose(WatchedNode& node);
  void lose_all();
  void sweep();

  EventLoop& loop_;
  ChangeQueue& queue_;
  std::size_t max_watches_;
  std::weak_ptr<WatchedNode> top_;
  std::unordered_multimap<int, WatchedNode*> nodes_by_watch_;
  std::uint64_t changes_ = 1;
  std::uint64_t looked_in_turn_ = 0;
  Timer sweep_;
};

}  // namespace baton::files
