#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.hpp"

namespace baton::master {

using WorkerId = std::uint64_t;

/// Decides when workers start, serve, retire and die. Events go in and actions come out; it makes
/// no system call, so any order of reloads, crashes and stops can be tested without forking.
///
/// A change (the start, a reload or an upgrade) is a transaction, and one runs at a time. Most are
/// made under the running workers:
///   prepare -> prepared() -> offer... -> worker_prepared()... -> commit -> committed()
///           -> switch_over... -> worker_switched()... -> succeed
/// One whose plan needs new workers replaces them:
///   prepare -> prepared() -> spawn... -> worker_ready()... -> commit -> committed()
///           -> serve..., retire... -> worker_retired()... -> succeed
/// Until committed(), change_failed() ends either with the old generation untouched.
class Supervisor {
 public:
  // The numbers are saved across an upgrade.
  enum class State { starting = 0, ready = 1, serving = 2, retiring = 3, draining = 4, killed = 5 };

  /// How far a running worker is with a change that is made under it.
  enum class Step { none, offered, prepared, switching };

  struct Worker {
    std::uint64_t generation = 0;
    std::size_t slot = 0;
    State state = State::starting;
    TimePoint started;
    TimePoint deadline = TimePoint::max();  // By when it must have left its state.
    Duration drain_timeout{};
    bool owns_slot = true;  // Its exit would leave its slot empty.
    Step step = Step::none;
    TimePoint step_deadline = TimePoint::max();
  };

  struct Plan {
    std::size_t worker_count = 0;
    Duration drain_timeout{};
    bool needs_new_workers = true;
  };

  struct Action {
    enum class Kind {
      prepare,  // Load the config and bind; answer with prepared() or change_failed().
      upgrade,  // Try the new binary and become it; or answer with change_failed().
      commit,   // Listen on the new sockets; answer with committed() or change_failed().
      succeed,
      fail,
      spawn,
      serve,
      offer,  // Send it the next generation; it answers with worker_prepared() or worker_refused().
      switch_over,
      discard,  // What it was offered will not be used.
      retire,
      stop,
      kill,
      report,  // Log the text as an error.
      close_listeners,
      exit,
    };

    Kind kind;
    WorkerId worker = 0;
    std::string text;
  };

  static constexpr std::chrono::seconds stuck_time = 10s;
  /// Why a change fails when a stop overtakes it.
  static constexpr const char* stopping_cause = "baton is stopping";

  /// Takes over from the master that ran before an upgrade.
  void restore(std::uint64_t generation, Plan plan, std::map<WorkerId, Worker> workers,
               TimePoint now);

  void request_reload();
  void request_upgrade();
  void request_stop(TimePoint now);
  void request_stop_now(TimePoint now);

  void prepared(Plan plan, TimePoint now);
  void committed(TimePoint now);
  void change_failed(const std::string& cause, TimePoint now);

  void worker_ready(WorkerId id);
  /// `change` is the change_number() of the offer that they answer.
  void worker_prepared(WorkerId id, std::uint64_t change);
  void worker_refused(WorkerId id, std::uint64_t change, const std::string& cause, TimePoint now);
  void worker_switched(WorkerId id);
  void worker_retired(WorkerId id, TimePoint now);
  /// Somebody has sent it TERM. It is retired and replaced, as in a reload of its slot.
  void worker_wants_to_leave(WorkerId id, TimePoint now);
  /// It is replaced without waiting for its exit, which a dead disk can hold up.
  void worker_stuck(WorkerId id, TimePoint now);
  /// `cause` reads as in "worker 12 died: killed by signal 9".
  void worker_exited(WorkerId id, const std::string& cause, TimePoint now);
  void tick(TimePoint now);

  /// Carry out every action, in order, before the next event from outside.
  std::optional<Action> next_action();
  /// When tick() next has something to do.
  TimePoint next_deadline() const;

  const std::map<WorkerId, Worker>& workers() const { return workers_; }
  /// The generation that serves, or 0 before the first has started.
  std::uint64_t generation() const { return generation_; }
  /// Counts the changes that were prepared, failed ones too.
  std::uint64_t change_number() const { return change_number_; }
  bool stopping() const { return stopping_; }
  // Whether one has been asked for since the change under way began.
  bool reload_wanted() const { return reload_wanted_; }
  bool upgrade_wanted() const { return upgrade_wanted_; }

 private:
  enum class Phase { idle, preparing, upgrading, starting, offering, committing, finishing };

  struct Slot {
    int quick_deaths = 0;
    TimePoint respawn_at = TimePoint::max();
  };

  void emit(Action::Kind kind, WorkerId worker = 0, std::string text = {});
  void advance();
  void spawn(std::uint64_t generation, std::size_t slot, const Plan& plan, TimePoint now);
  void serve(WorkerId id, Worker& worker);
  void offer(WorkerId id, Worker& worker, TimePoint now);
  void retire(WorkerId id, Worker& worker, TimePoint now);
  void kill(WorkerId id, Worker& worker);
  void replace(const Worker& dead, TimePoint now);
  void abandon_change(const std::string& cause);
  bool is_pending(const Worker& worker) const;
  std::size_t count(State state) const;
  std::size_t count(Step step) const;

  std::map<WorkerId, Worker> workers_;
  WorkerId last_id_ = 0;
  std::uint64_t generation_ = 0;
  std::uint64_t change_number_ = 0;
  Plan plan_;
  Plan pending_plan_;
  std::vector<Slot> slots_;  // Of the current generation.
  Phase phase_ = Phase::idle;
  bool reload_wanted_ = false;
  bool upgrade_wanted_ = false;
  bool stopping_ = false;
  std::deque<Action> actions_;
};

}  // namespace baton::master
