#pragma once

#include <sys/eventfd.h>

#include <map>
#include <memory>
#include <string>

#include "core/text.hpp"
#include "server/files/file_system.hpp"
#include "tests/unit/support.hpp"

namespace baton::files {

/// Files in memory under the root /r, with timestamps in whole seconds and a remote mount at
/// /r/nfs. A call that could wait fails the test, unless it is made `on_thread`.
class FakeFileSystem final : public FileSystem {
 public:
  struct Node {
    Status::Type type = Status::Type::file;
    std::string bytes;
    std::string link;  // If not empty, it is a link to this full path.
    FileVersion version;
  };

  /// Puts a new inode at `path`.
  void replace(const std::string& path, Node node) {
    node.version = {};
    node.version.device = 1;
    node.version.inode = ++last_inode_;
    nodes[path] = std::make_shared<Node>(std::move(node));
    touch(*nodes[path]);
  }

  void touch(Node& node) const {
    node.version.size = node.bytes.size();
    node.version.modified = node.version.changed = {seconds, 0};
  }

  /// Where `path` ends after all links, or all but a last one.
  std::string resolve(std::string_view path, bool follow_last = true) const {
    std::string at;
    for (take_until(path, '/'); !path.empty();) {
      at.append("/").append(take_until(path, '/'));
      const auto node = node_at(at);
      if (node && !node->link.empty() && (follow_last || !path.empty())) at = node->link;
    }
    return at;
  }

  std::shared_ptr<Node> node_at(const std::string& path) const {
    const auto found = nodes.find(path);
    return found == nodes.end() ? nullptr : found->second;
  }

  const std::string& bytes_of(int fd) const { return open_.at(fd)->bytes; }

  Opened open(const config::Root& root, const std::string& path, OpenFor /*purpose*/) override {
    CHECK(on_thread);
    return open_now(root.path, path);
  }

  Opened try_open(const config::Root& root, const std::string& path, OpenFor /*purpose*/) override {
    const std::string full_path = root.path + path;
    if (is_cold || resolve(full_path) != full_path || mount_of(full_path) == MountKind::remote) {
      return {{Error::Kind::would_block}};
    }
    Opened opened = open_now(root.path, path);
    if (root_mount == MountKind::layered) opened.reading = Opened::Reading::impossible;
    return opened;
  }

  UniqueFd try_reopen(const char* full_path) override {
    expect_no_wait(full_path);
    return is_cold || resolve(full_path) != full_path ? UniqueFd() : handle_for(node_at(full_path));
  }

  Error read(int fd, std::uint64_t offset, std::span<char> buffer,
             Opened::Reading reading) override {
    CHECK(reading != Opened::Reading::impossible);
    const std::string& bytes = bytes_of(fd);
    if (offset + buffer.size() > bytes.size()) return {Error::Kind::changed};
    bytes_read += bytes.copy(buffer.data(), buffer.size(), offset);
    return {};
  }

  Error read_names(int, const std::function<bool(std::string_view)>&) override {
    throw std::logic_error("no listings");
  }
  void wait_for_write(int /*fd*/) override { CHECK(on_thread); }
  Status fstat(int fd) override { return status_of(open_.at(fd)); }

  Status stat(const char* full_path) override {
    expect_no_wait(full_path);
    return status_of(node_at(resolve(full_path)));
  }

  Status lstat(const char* full_path, int /*folder*/) override {
    expect_no_wait(full_path);
    return status_of(node_at(resolve(full_path, false)));
  }

  Resolved follow_links(const std::string& root, const std::string& path) override {
    const std::string end = resolve(root + path);
    if (!node_at(end)) return {{Error::Kind::not_found}};
    if (!end.starts_with(root + "/")) return {{Error::Kind::outside_root}};
    return {.path = end.substr(root.size())};
  }

  Resolved true_spelling(const std::string& /*root*/, const std::string& path) override {
    CHECK(on_thread);
    return {.path = path};
  }

  bool has_one_spelling(const std::string& /*root*/, const std::string& /*path*/) override {
    return true;
  }

  timespec now() override { return {seconds, 0}; }

  std::map<std::string, std::shared_ptr<Node>> nodes;
  MountKind root_mount = MountKind::local;
  std::time_t seconds = 1'700'000'000;
  bool is_cold = false;  // Whether the kernel's caches are empty.
  bool on_thread = false;
  std::size_t bytes_read = 0;

 private:
  MountKind mount_of(std::string_view full_path) const {
    return full_path.starts_with("/r/nfs") ? MountKind::remote : root_mount;
  }

  void expect_no_wait(std::string_view full_path) const {
    CHECK((on_thread || mount_of(full_path) != MountKind::remote));
  }

  static Status status_of(const std::shared_ptr<Node>& node) {
    if (!node) return {{Error::Kind::not_found}};
    return {.type = node->link.empty() ? node->type : Status::Type::other,
            .version = node->version};
  }

  Opened open_now(const std::string& root, const std::string& path) {
    const Resolved end = follow_links(root, path);
    Opened opened{.error = end.error, .origin = {mount_of(root + path)}};
    if (end.error) return opened;
    opened.fd = handle_for(node_at(root + end.path));
    if (end.path != path) opened.origin.link_target = end.path;
    return opened;
  }

  /// Any real descriptor will do to stand for the node.
  UniqueFd handle_for(const std::shared_ptr<Node>& node) {
    if (!node) return {};
    UniqueFd fd(::eventfd(0, EFD_CLOEXEC));
    open_[fd.get()] = node;
    return fd;
  }

  std::uint64_t last_inode_ = 0;
  std::map<int, std::shared_ptr<Node>> open_;
};

}  // namespace baton::files
