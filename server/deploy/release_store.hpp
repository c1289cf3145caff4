#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "core/fd.hpp"
#include "core/pinned.hpp"
#include "server/deploy/disk.hpp"

namespace baton::deploy {

/// A target, and the hidden folder beside it that has its releases, each under a number.
class ReleaseStore : Pinned {
 public:
  explicit ReleaseStore(const std::string& target);
  /// Removes a release that was begun and not added, and the folder if that leaves it empty.
  ~ReleaseStore();

  const std::string& target() const { return target_; }
  std::string folder_of(std::uint64_t number) const;
  std::set<std::uint64_t> numbers() const;
  /// 0 if the target leads to none of the releases.
  std::uint64_t live_number() const;
  /// The folder that the target is or leads to, whether it is a release or not. Empty if none.
  std::string live_folder() const;
  bool is_target_a_real_folder() const;

  /// How to get past an error for want of permission here, to follow its text. Empty for any other.
  std::string advice_on(std::string_view error) const;

  /// Needed for all that follows. Throws if another process has the lock. From here on, root acts
  /// as the owner of the releases, so that all stays theirs and no link of theirs can misuse root.
  void lock();
  /// An empty folder to build a release in.
  std::string begin_release();
  void add_release(std::uint64_t number);
  /// Points the target at a release, once that is safe on the disk, with one rename. A target that
  /// is a real folder becomes the release before it.
  void switch_to(std::uint64_t number);
  /// Deletes all but `keep` releases. Those that rollbacks lead to go last, and adopted ones never.
  void prune(std::size_t keep);

 private:
  std::string in_store(std::string_view name) const;
  void remove_release(std::uint64_t number) const;

  std::string target_;
  std::string store_name_;
  std::string store_;
  std::optional<EffectiveUser> acting_as_owner_;
  UniqueFd lock_;
  bool is_new_ = false;  // Whether lock() made the folder, and no release has been added.
};

}  // namespace baton::deploy
