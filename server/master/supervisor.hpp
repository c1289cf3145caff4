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
/// A change (the start, a reload or an upgrade) is a transaction, and one runs at a time:
///   prepare -> prepared() -> spawn... -> worker_ready()... -> commit -> committed()
///           -> serve..., retire... -> worker_retired()... -> succeed
/// Until committed(), change_failed() ends it with the old generation untouched.
class Supervisor {
 public:
  // The numbers are saved across an upgrade.
  enum class State { starting = 0, ready = 1, serving = 2, retiring = 3, draining = 4, killed = 5 };

  struct Worker {
    std::uint64_t generation = 0;
    std::size_t slot = 0;
    State state = State::starting;
    TimePoint started;
    TimePoint deadline = TimePoint::max();  // By when it must have left its state.
    Duration drain_timeout{};
    bool owns_slot = true;  // Its exit would leave its slot empty.
  };

  struct Plan {
    std::size_t worker_count = 0;
    Duration drain_timeout{};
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
  bool stopping() const { return stopping_; }

 private:
  enum class Phase { idle, preparing, upgrading, starting, committing, retiring };

  struct Slot {
    int quick_deaths = 0;
    TimePoint respawn_at = TimePoint::max();
  };

  void emit(Action::Kind kind, WorkerId worker = 0, std::string text = {});
  void advance();
  void spawn(std::uint64_t generation, std::size_t slot, const Plan& plan, TimePoint now);
  void serve(WorkerId id, Worker& worker);
  void retire(WorkerId id, Worker& worker, TimePoint now);
  void kill(WorkerId id, Worker& worker);
  void replace(const Worker& dead, TimePoint now);
  void abandon_change(const std::string& cause);
  bool is_pending(const Worker& worker) const;
  std::size_t count(State state) const;

  std::map<WorkerId, Worker> workers_;
  WorkerId last_id_ = 0;
  std::uint64_t generation_ = 0;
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
