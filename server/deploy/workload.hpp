#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace baton::deploy {

/// Slow jobs, to be run on all cores with a line of progress on stderr.
class Workload {
 public:
  /// `size` is how many bytes the job has to compress.
  void add(std::uint64_t size, std::function<void()> job) {
    jobs_.push_back({size, std::move(job)});
  }
  /// Throws what a job throws.
  void run(std::string_view title);

 private:
  struct Job {
    std::uint64_t size;
    std::function<void()> run;
  };

  std::vector<Job> jobs_;
};

}  // namespace baton::deploy
