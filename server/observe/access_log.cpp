#include "server/observe/access_log.hpp"

#include <algorithm>

namespace baton::observe {
namespace {

constexpr std::size_t batch_size = 64 * 1024;
constexpr std::size_t max_bytes_in_all_batches = 16 * batch_size;
constexpr Duration max_batch_age = 200ms;
constexpr std::size_t least_waiting_bytes = 4 * batch_size;

}  // namespace

AccessLog::AccessLog(EventLoop& loop, ipc::Counter& lost_lines)
    : loop_(loop), lost_lines_(lost_lines), flush_timer_(loop.timers(), [this] { flush(); }) {}

void AccessLog::use(const config::Config& config, std::map<std::string, UniqueFd>&& files) {
  flush();
  format_ = LineFormat(config.log);
  std::map<std::string, UniqueFd> by_target;
  for (const auto& [name, target] : config::logs_of(config)) {
    if (name != "error") by_target[target] = std::move(files[name]);
  }
  for (auto next = files_.begin(); next != files_.end();) {
    const auto entry = next++;
    if (!by_target.contains(entry->first)) removed_.insert(files_.extract(entry));
  }
  close_removed();
  // No file may take all of the memory, so a stalled one cannot crowd out the others.
  const std::size_t part = std::max(memory_.limit() / by_target.size(), least_waiting_bytes);
  for (auto& [target, file] : by_target) {
    if (!file) continue;
    if (const auto known = files_.find(target); known != files_.end()) {
      known->second.writer.switch_to(share(std::move(file)));
    } else {
      files_.try_emplace(target, target, share(std::move(file)), part, memory_);
    }
  }
  const auto main = files_.find(config.log.access);
  main_file_ = main == files_.end() ? nullptr : &main->second;
}

/// A reply can outlast the config that named its log, and then goes to the main one.
AccessLog::File* AccessLog::file_for(std::string_view target) {
  if (target.empty()) return main_file_;
  if (target == "off") return nullptr;
  const auto found = files_.find(target);
  return found == files_.end() ? main_file_ : &found->second;
}

void AccessLog::add(const Entry& entry) {
  File* file = file_for(entry.exchange.context.access_log);
  if (file == nullptr) return;
  const std::size_t size_before = file->batch.size();
  format_.append(file->batch, entry, file->writer.max_line_size());
  bytes_since_flush_ += file->batch.size() - size_before;
  if (bytes_since_flush_ >= max_bytes_in_all_batches) {
    flush();
  } else if (file->batch.size() >= batch_size) {
    flush(*file);
  } else if (!flush_timer_.running()) {
    flush_timer_.start(max_batch_age);
  }
}

void AccessLog::flush() {
  bytes_since_flush_ = 0;
  for (auto& [target, file] : files_) {
    flush(file);
    if (&file != main_file_) file.batch.shrink_to_fit();
  }
  close_removed();
}

void AccessLog::close_removed() {
  for (auto entry = removed_.begin(); entry != removed_.end();) {
    const bool is_done = !entry->second.writer.has_waiting_lines();
    report_faults(entry->second, is_done);
    entry = is_done ? removed_.erase(entry) : std::next(entry);
  }
  if (!removed_.empty()) flush_timer_.start(max_batch_age);
}

void AccessLog::flush(File& file) {
  file.writer.write(file.batch);
  file.batch.clear();
  // A write fails on another thread, so keep looking until all is written, even if no more comes.
  if (!flush_timer_.running() && file.writer.has_waiting_lines()) flush_timer_.start(max_batch_age);
  report_faults(file, false);
}

void AccessLog::close() {
  flush();
  removed_.merge(files_);
  for (auto& [target, file] : removed_) {
    file.writer.close();
    report_faults(file, true);
  }
  main_file_ = nullptr;
  removed_.clear();
}

void AccessLog::report_faults(File& file, bool is_last) {
  if (const int error = file.writer.take_error(); error != 0) {
    error_reports_.write(
        log::Level::error, loop_.now(),
        fmt::format("cannot write to the access log {}: {}", file.target, error_text(error)));
  }
  const std::uint64_t lost = file.writer.take_lost_count();
  if (lost == 0) return;
  lost_lines_.add(lost);
  if (is_last) loss_reports_ = {};  // The final count must get through.
  loss_reports_.write(log::Level::error, loop_.now(),
                      fmt::format("{} access log lines were lost so far: {} takes no more",
                                  lost_lines_.get(), file.target));
}

}  // namespace baton::observe
