#include "server/files/freshness.hpp"

#include <cmath>

#include "core/text.hpp"

namespace baton::files {
namespace {

// Longer than the coarsest timestamps in use.
constexpr double seconds_to_settle = 2;
// After longer, the kernel may have forgotten the path, and a stat would wait for the disk.
constexpr Duration max_age_for_stat = 5s;
// A write through mmap raises no event, so a watched file still gets a stat this often.
constexpr Duration max_age_for_events = 1s;

/// With many files, a reply's bytes are not in the CPU's cache. They can arrive during the check.
void prefetch(const http::File& file) {
  for (const std::string_view bytes : {file.fields.bytes(http::FieldFormat::text),
                                       std::string_view(file.content->bytes).substr(0, 4096)}) {
    for (std::size_t at = 0; at < bytes.size(); at += 64) __builtin_prefetch(&bytes[at], 0, 2);
  }
}

bool matches(const Status& status, const Snapshot& snapshot) {
  return !status.error && status.version == snapshot.version;
}

}  // namespace

bool is_settled(const FileVersion& version, const timespec& now) {
  const double age = static_cast<double>(now.tv_sec) -
                     static_cast<double>(version.changed.seconds) +
                     static_cast<double>(now.tv_nsec - version.changed.nanoseconds) / 1e9;
  return std::abs(age) >= seconds_to_settle;
}

Check Freshness::begin_load(Check* last, const Question& question) {
  Check check{loop_.turn_number(), loop_.now()};
  if (last == nullptr) return check;
  check.repeats = last->repeats;
  if (!last->watch.is_empty()) update_watch(*last, question);
  check.watch = last->watch;
  if (check.watch.was_granted()) {
    check.watch.mark();
    check.watch.keep();
    check.was_read_under_watch = true;
  }
  return check;
}

bool Freshness::doubts(const Snapshot& snapshot, const Check& last) {
  if (!last.watch.was_granted()) return false;
  // A slow write may have ended before the watch began.
  return last.was_read_under_watch ? last.watch.has_events() : !snapshot.waited_for_write;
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

bool Freshness::is_current(const Snapshot& snapshot, Check& last, const Question& question) {
  if (last.turn >= question.turn) return true;
  if (snapshot.origin.mount == MountKind::remote) return false;
  prefetch(*snapshot.file);
  const Verdict verdict = ask_watch(last, question);
  if (verdict == Verdict::needs_load || !snapshot.is_settled) return false;
  if (verdict == Verdict::holds) return true;
  if (last.watch.was_granted()) {
    return matches(file_system_.stat(question.full_path), snapshot) && renew(last);
  }
  const bool is_same =
      snapshot.origin.followed_link()
          ? matches_through_links(snapshot, question)
          : matches(file_system_.lstat(question.full_path), snapshot) && folders_are_real(question);
  return is_same && renew(last);
}

bool Freshness::is_still_missing(Check& last, const Question& question) {
  if (last.turn >= question.turn) return true;
  const Verdict verdict = ask_watch(last, question);
  if (verdict != Verdict::needs_stat) return verdict == Verdict::holds;
  return file_system_.lstat(question.full_path).error.kind == Error::Kind::not_found && renew(last);
}

Freshness::Verdict Freshness::ask_watch(Check& last, const Question& question) {
  if (last.watch.was_granted()) {
    watches_.look_for(question.turn);
    if (!last.was_read_under_watch || !watches_.is_quiet(last.watch)) return Verdict::needs_load;
    if (loop_.now() - last.time < max_age_for_events) return Verdict::holds;
    last.watch.keep();
  } else if (last.repeats + 1 < question.repeats_to_watch) {
    // At longer intervals, a watched file would need its stat each time too.
    last.repeats = loop_.now() - last.time < max_age_for_events ? last.repeats + 1 : 0;
  } else if (watches_.is_usable() && !last.watch.is_in_place()) {
    update_watch(last, question);
    if (last.watch.was_granted()) return Verdict::needs_load;
  }
  return is_recent(last) ? Verdict::needs_stat : Verdict::needs_load;
}

void Freshness::update_watch(Check& last, const Question& question) {
  watches_.look_for(question.turn);
  if (last.watch.is_in_place()) return;
  last.watch = is_recent(last) ? watches_.watch(question.full_path) : PathWatch();
  last.was_read_under_watch = false;
}

/// Always true, so that it can end a condition.
bool Freshness::renew(Check& last) const {
  last.turn = loop_.turn_number();
  last.time = loop_.now();
  return true;
}

UniqueFd Freshness::reopen_if_current(const Snapshot& snapshot, Check& last,
                                      const Question& question) {
  const Origin& origin = snapshot.origin;
  if (!snapshot.is_settled || origin.mount != MountKind::local || origin.followed_link()) return {};
  UniqueFd fd = file_system_.try_reopen(question.full_path);
  if (!fd || !matches(file_system_.fstat(fd.get()), snapshot)) return {};
  renew(last);
  return fd;
}

bool Freshness::is_recent(const Check& check) const {
  return loop_.now() - check.time < max_age_for_stat;
}

/// The same file may by now be somewhere else, with a link left in its place.
bool Freshness::matches_through_links(const Snapshot& snapshot, const Question& question) {
  if (!matches(file_system_.stat(question.full_path), snapshot)) return false;
  const Resolved target = file_system_.follow_links(question.root, std::string(question.path));
  return target.path == snapshot.origin.link_target &&
         (target.error.kind == Error::Kind::outside_root) == snapshot.origin.left_root;
}

/// So may a folder above it.
bool Freshness::folders_are_real(const Question& question) {
  const std::string_view path = question.path;
  for (std::size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string_view folder(question.full_path, question.root.size() + end);
    CheckedFolder& checked = checked_folders_[StringHash()(folder) % checked_folders_.size()];
    if (checked.turn == loop_.turn_number() && checked.path == folder) continue;
    checked.path = folder;
    const bool is_real = file_system_.lstat(checked.path.c_str()).type == Status::Type::folder;
    checked.turn = is_real ? loop_.turn_number() : 0;
    if (!is_real) return false;
  }
  return true;
}

}  // namespace baton::files
