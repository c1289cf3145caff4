#include "server/files/freshness.hpp"

#include <cmath>

namespace baton::files {
namespace {

// Longer than the coarsest timestamps in use.
constexpr Duration time_to_settle = 2s;
constexpr Duration max_age_for_stat = 5s;
constexpr Duration max_age_for_events = 1s;

bool matches(const Status& status, const Snapshot& snapshot) {
  return !status.error && status.version == snapshot.version;
}

Freshness::Step step_for(Freshness::State state) {
  using enum Freshness::State;
  using Step = Freshness::Step;
  switch (state) {
    case confirmed:
    case watched:
      return Step::use;
    case polled:
      return Step::stat;
    case newly_watched:
      // A write moves the timestamps as it begins, and a slow one may have ended before the watch.
      return Step::reread_if_small;
    case disturbed:
      return Step::reread;
    case remote:
    case unsettled:
    case cold:
      break;
  }
  return Step::load;
}

}  // namespace

std::chrono::duration<double> age_of(const FileVersion& version, const timespec& now) {
  return std::chrono::duration<double>(
      std::abs(static_cast<double>(now.tv_sec) - static_cast<double>(version.changed.seconds) +
               static_cast<double>(now.tv_nsec - version.changed.nanoseconds) / 1e9));
}

bool is_settled(const FileVersion& version, const timespec& now) {
  return age_of(version, now) >= time_to_settle;
}

Freshness::Step Freshness::next_step(const Snapshot* snapshot, Check& last,
                                     const Question& question, bool may_use) {
  const bool is_confirmed = may_use && last.turn >= question.turn;
  const Step step = step_for(is_confirmed ? State::confirmed : state_of(snapshot, last, question));
  if (step != Step::use && step != Step::stat) return step;
  if (!may_use || (step == Step::stat && !stat_agrees(snapshot, last, question))) return Step::load;
  if (step == Step::stat) confirm(last);
  return Step::use;
}

Freshness::State Freshness::state_of(const Snapshot* snapshot, Check& last,
                                     const Question& question) {
  if (snapshot != nullptr && snapshot->origin.mount == MountKind::remote) return State::remote;
  tend_watch(last, question);
  const bool has_watch = last.watch.was_granted();
  if (has_watch && !last.was_read_under_watch) return State::newly_watched;
  if (has_watch && !watches_.is_quiet(last.watch)) return State::disturbed;
  if (snapshot != nullptr && !snapshot->is_settled) return State::unsettled;
  const auto age = loop_.now() - last.time;
  if (has_watch && age < max_age_for_events) return State::watched;
  if (has_watch) last.watch.note_use();
  return age < max_age_for_stat ? State::polled : State::cold;
}

/// Places a watch on a path that is asked for again, or a new one if the old one is lost.
void Freshness::tend_watch(Check& last, const Question& question) {
  if (!watches_.is_usable()) return;
  watches_.look_for(question.turn);
  if (last.watch.was_granted() && watches_.is_quiet(last.watch)) return;
  if (last.watch.is_in_place()) return;
  const bool is_cold = loop_.now() - last.time >= max_age_for_stat;
  last.watch = is_cold ? PathWatch() : watches_.watch(question.full_path);
  last.was_read_under_watch = false;
}

/// Without a watch on the folders, the same file may by now be somewhere else, with a link left in
/// its place or in that of a folder above it.
bool Freshness::stat_agrees(const Snapshot* snapshot, const Check& last, const Question& question) {
  if (snapshot == nullptr) {
    return file_system_.lstat(question.full_path).error.kind == Error::Kind::not_found;
  }
  if (last.watch.was_granted()) return matches(file_system_.stat(question.full_path), *snapshot);
  const Origin& origin = snapshot->origin;
  if (!origin.followed_link()) {
    return matches(file_system_.lstat(question.full_path), *snapshot) && folders_are_real(question);
  }
  if (!matches(file_system_.stat(question.full_path), *snapshot)) return false;
  const Resolved target = file_system_.follow_links(question.root, std::string(question.path));
  return target.path == origin.link_target &&
         (target.error.kind == Error::Kind::outside_root) == origin.left_root;
}

Check Freshness::begin_load(const Check* last) {
  Check check = last != nullptr ? *last : Check();
  confirm(check);
  check.was_read_under_watch = check.watch.was_granted();
  if (check.watch.was_granted()) {
    check.watch.forget_events();
    check.watch.note_use();
  }
  return check;
}

void Freshness::end_load(Check& check, const Snapshot& snapshot) {
  const PathWatch& watch = check.watch;
  if (!watch.was_granted()) return;
  if (snapshot.file ? watch.is_for_inode(snapshot.version.device, snapshot.version.inode)
                    : watch.is_for_missing_path()) {
    return;
  }
  if (!watch.is_for_missing_path()) watches_.distrust(watch);
  check.watch = {};
}

void Freshness::confirm(Check& last) const {
  last.turn = loop_.turn_number();
  last.time = loop_.now();
}

UniqueFd Freshness::reopen_if_current(const Snapshot& snapshot, Check& last,
                                      const Question& question) {
  const Origin& origin = snapshot.origin;
  if (!snapshot.is_settled || origin.mount != MountKind::local || origin.followed_link()) return {};
  UniqueFd fd = file_system_.try_reopen(question.full_path);
  if (!fd || !matches(file_system_.fstat(fd.get()), snapshot)) return {};
  confirm(last);
  return fd;
}

bool Freshness::folders_are_real(const Question& question) {
  const std::string_view path = question.path;
  for (std::size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string folder(question.full_path, question.root.size() + end);
    if (file_system_.lstat(folder.c_str()).type != Status::Type::folder) return false;
  }
  return true;
}

}  // namespace baton::files
