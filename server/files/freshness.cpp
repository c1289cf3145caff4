#include "server/files/freshness.hpp"

#include <cmath>

#include "core/text.hpp"

namespace baton::files {
namespace {

// Longer than the coarsest timestamps in use.
constexpr double seconds_to_settle = 2;
// After longer, the kernel may have forgotten the path, and a stat would wait for the disk.
constexpr Duration max_age_for_stat = 5s;

/// With many files, a reply's bytes are not in the CPU's cache. They can arrive during the stat.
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

bool Freshness::is_current(const Snapshot& snapshot, Check& last, const Question& question) {
  if (last.turn >= question.turn) return true;
  if (!snapshot.is_settled || snapshot.origin.mount == MountKind::remote || !is_recent(last)) {
    return false;
  }
  prefetch(*snapshot.file);
  const bool is_same =
      snapshot.origin.followed_link()
          ? matches_through_links(snapshot, question)
          : matches(file_system_.lstat(question.full_path), snapshot) && folders_are_real(question);
  if (is_same) last = begin_check();
  return is_same;
}

bool Freshness::is_still_missing(Check& last, const Question& question) {
  if (last.turn >= question.turn) return true;
  if (!is_recent(last)) return false;
  if (file_system_.lstat(question.full_path).error.kind != Error::Kind::not_found) return false;
  last = begin_check();
  return true;
}

UniqueFd Freshness::reopen_if_current(const Snapshot& snapshot, Check& last,
                                      const Question& question) {
  const Origin& origin = snapshot.origin;
  if (!snapshot.is_settled || origin.mount != MountKind::local || origin.followed_link()) return {};
  UniqueFd fd = file_system_.try_reopen(question.full_path);
  if (!fd || !matches(file_system_.fstat(fd.get()), snapshot)) return {};
  last = begin_check();
  return fd;
}

bool Freshness::is_recent(const Check& check) const {
  return loop_.now() - check.time < max_age_for_stat;
}

/// The same file may by now be somewhere else, with a link left in its place.
bool Freshness::matches_through_links(const Snapshot& snapshot, const Question& question) {
  return matches(file_system_.stat(question.full_path), snapshot) &&
         file_system_.follow_links(question.root, std::string(question.path)).path ==
             snapshot.origin.link_target;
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
