#include "server/master/supervisor.hpp"

#include <algorithm>
#include <deque>

#include "server/worker/keyring.hpp"
#include "tests/unit/support.hpp"

namespace baton::master {
namespace {

using Kind = Supervisor::Action::Kind;

/// A config that names the password files whose bits are set.
config::Config config_with(std::size_t files) {
  config::Config config{.sites = {{}}};
  for (const std::size_t bit : {1U, 2U, 4U}) {
    if ((files & bit) == 0) continue;
    const config::SecretFile file{"/users" + std::to_string(bit)};
    config.sites[0].routes.push_back({.auth = config::Auth{.users = file}});
  }
  return config;
}

/// Stands in for the master and its processes, and checks each action against what it has seen.
struct World {
  struct Process {
    std::uint64_t generation = 0;
    std::size_t slot = 0;
    bool said_ready = false;
    bool accepting = false;
    bool owes_retired = false;
    bool leaving = false;
    bool killed = false;
    // For changes that are made under it.
    std::deque<std::uint64_t> offers;  // Those that it has yet to answer, in order.
    std::uint64_t wanted = 0;          // The change that it is building or has built.
    bool is_prepared = false;
    bool owes_switched = false;
    // A real worker's credentials, and what its snapshot holds of them.
    std::shared_ptr<worker::Keyring> keyring = std::make_shared<worker::Keyring>();
    std::vector<std::shared_ptr<const void>> holds;
  };

  explicit World(std::uint64_t seed, bool with_faults = true) : random(seed), faults(with_faults) {}

  bool one_in(std::size_t n) { return faults && random.below(n) == 0; }

  void settle() {
    while (const auto action = supervisor->next_action()) perform(*action);
  }

  void perform(const Supervisor::Action& action) {
    const WorkerId id = action.worker;
    if (action.kind == Kind::prepare) prepare();
    if (action.kind == Kind::upgrade) on_trial = true;
    if (action.kind == Kind::commit) commit();
    if (action.kind == Kind::succeed) succeed();
    if (action.kind == Kind::fail) fail();
    if (processes.contains(id)) perform_under(processes.at(id), action.kind);
    if (action.kind == Kind::spawn) spawn(id);
    if (action.kind == Kind::serve) serve(processes.at(id));
    if (action.kind == Kind::retire || action.kind == Kind::stop) {
      Process& process = processes.at(id);
      process.accepting = false;
      process.leaving = true;
      process.wanted = 0;
      process.owes_retired = action.kind == Kind::retire;
    }
    if (action.kind == Kind::kill && processes.contains(id)) {
      processes.at(id).killed = true;
      processes.at(id).accepting = false;
    }
    if (action.kind == Kind::report) reports.push_back(action.text);
    if (action.kind == Kind::close_listeners) listening = false;
    if (action.kind == Kind::exit) {
      REQUIRE(processes.empty());
      exited = true;
    }
  }

  void perform_under(Process& process, Kind kind) {
    if (kind == Kind::offer) {
      REQUIRE_FALSE((process.leaving || process.killed || replaces_workers));
      process.wanted = process.offers.emplace_back(supervisor->change_number());
      process.is_prepared = false;
    }
    if (kind == Kind::discard) process.wanted = 0;
    if (kind == Kind::switch_over) {
      REQUIRE((process.is_prepared && process.wanted == supervisor->change_number()));
      process.wanted = 0;
      process.owes_switched = true;
      ++switches;
      process.holds = process.keyring->hold_only(current);
    }
  }

  /// Whether it is, or is about to be, one of those that serve.
  static bool stays(const Process& process) { return !process.leaving && !process.killed; }

  /// As the master does, it sends each credential once, to the workers that there are then.
  void load_credentials(const config::Config& config) {
    for (const auto& [name, files] : config::credentials_of(config)) {
      const auto credential = std::make_shared<ipc::Credential>(ipc::Credential{name, {{name}}});
      if (!credentials.emplace(name, credential).second) continue;
      for (auto& [id, process] : processes) process.keyring->update({credential});
    }
  }

  void keep_only_current_credentials() {
    const auto named = config::credentials_of(current);
    std::erase_if(credentials, [&](const auto& entry) { return !named.contains(entry.first); });
  }

  void fail() {
    changing = on_trial = false;
    keep_only_current_credentials();
    if (supervisor->stopping()) return;
    for (const auto& [id, process] : processes) {
      REQUIRE_FALSE((stays(process) && (process.wanted != 0 || process.generation > generation)));
    }
  }

  void prepare() {
    REQUIRE_FALSE((changing || on_trial));
    changing = true;
    reload_owed = false;
    ++prepares;
    load_credentials(pending = config_with(random.below(8)));
    if (one_in(6)) return supervisor->change_failed("bad config", now);
    replaces_workers = generation == 0 || runs_old_binary || one_in(3);
    pending_count = !replaces_workers ? worker_count : faults ? 1 + random.below(4) : 1;
    supervisor->prepared({pending_count, 1h, replaces_workers}, now);
  }

  void commit() {
    const auto is_ready = [&](const auto& entry) {
      return entry.second.generation > generation && entry.second.said_ready &&
             !entry.second.killed;
    };
    REQUIRE(std::count_if(processes.begin(), processes.end(), is_ready) ==
            (replaces_workers ? pending_count : 0));
    for (const auto& [id, process] : processes) {
      REQUIRE((replaces_workers || !stays(process) || process.is_prepared));
    }
    if (one_in(10)) return supervisor->change_failed("port taken", now);
    ++generation;
    worker_count = pending_count;
    current = pending;
    keep_only_current_credentials();
    listening = true;
    runs_old_binary = false;
    supervisor->committed(now);
  }

  void succeed() {
    changing = false;
    for (const auto& [id, process] : processes) {
      REQUIRE_FALSE((process.accepting && process.generation != generation));
      REQUIRE_FALSE((stays(process) && process.owes_switched));
    }
  }

  void spawn(WorkerId id) {
    if (one_in(30)) return supervisor->worker_exited(id, "fork failed", now);
    const Supervisor::Worker& worker = supervisor->workers().at(id);
    Process process{worker.generation, worker.slot};
    for (const auto& [name, credential] : credentials) process.keyring->update({credential});
    process.holds = process.keyring->hold_only(worker.generation > generation ? pending : current);
    REQUIRE(processes.emplace(id, std::move(process)).second);
  }

  void serve(Process& process) const {
    REQUIRE((process.said_ready && !process.killed));
    REQUIRE((process.generation == generation || process.owes_switched));
    process.accepting = true;
  }

  void end(WorkerId id) {
    processes.erase(id);
    supervisor->worker_exited(id, "died", now);
  }

  /// Lets one process take its next step.
  void step(WorkerId id) {
    Process& process = processes.at(id);
    if (!std::exchange(process.said_ready, true)) {
      supervisor->worker_ready(id);
    } else if (!process.offers.empty()) {
      answer_offer(id, process);
    } else if (std::exchange(process.owes_switched, false)) {
      process.generation = generation;
      supervisor->worker_switched(id);
    } else if (std::exchange(process.owes_retired, false)) {
      supervisor->worker_retired(id, now);
    } else if (process.killed || process.leaving) {
      end(id);
    }
    settle();
  }

  /// It may answer one that has long been given up.
  void answer_offer(WorkerId id, Process& process) {
    const std::uint64_t change = process.offers.front();
    process.offers.pop_front();
    if (one_in(10)) return supervisor->worker_refused(id, change, "out of memory", now);
    process.is_prepared = change == process.wanted;
    supervisor->worker_prepared(id, change);
  }

  void conclude_trial() {
    on_trial = false;
    if (one_in(2)) return supervisor->change_failed("bad binary", now);
    const auto workers = supervisor->workers();
    supervisor.emplace().restore(generation, {worker_count, 1h}, workers, now);
    runs_old_binary = true;
    for (auto& [id, process] : processes) process.offers.clear();
    supervisor->request_reload();
  }

  void pass(Duration duration) {
    now += duration;
    supervisor->tick(now);
    settle();
  }

  void reload() {
    reload_owed = true;
    supervisor->request_reload();
    settle();
  }

  void random_event() {
    const std::size_t choice = random.below(100);
    if (choice < 10) return reload();
    if (choice < 13) supervisor->request_upgrade();
    if (choice >= 13 && choice < 20) return pass(one_in(5) ? 40s : Duration(random.below(3000)));
    if (choice >= 20 && choice < 30 && on_trial) conclude_trial();
    if (choice >= 30 && !processes.empty()) {
      const WorkerId id = random.pick(processes).first;
      if (choice < 32) supervisor->worker_wants_to_leave(id, now);
      if (choice == 32) supervisor->worker_stuck(id, now);
      settle();
      choice >= 33 && choice < 40 ? end(id) : step(id);
    }
    settle();
  }

  void check() const {
    REQUIRE(supervisor->workers().size() == processes.size());
    for (std::size_t slot = 0; listening && slot < worker_count; ++slot) {
      const auto owners = std::count_if(processes.begin(), processes.end(), [&](const auto& entry) {
        const Supervisor::Worker& worker = supervisor->workers().at(entry.first);
        return worker.generation == generation && entry.second.slot == slot && worker.owns_slot;
      });
      REQUIRE(owners <= 1);
      if (owners == 0) REQUIRE((supervisor->next_deadline() <= now + 5s));
    }
  }

  /// With no more faults, lets everything that is under way finish.
  void calm_down() {
    faults = false;
    for (int round = 0; round < 20; ++round) {
      if (on_trial) conclude_trial();
      pass(1s);
      for (const auto& [id, process] : std::map(processes)) step(id);
    }
  }

  test::Random random;
  bool faults;
  std::optional<Supervisor> supervisor{std::in_place};
  TimePoint now;
  std::map<WorkerId, Process> processes;
  config::Config current;
  config::Config pending;
  std::map<std::string, std::shared_ptr<const ipc::Credential>> credentials;  // The master's.
  std::vector<std::string> reports;
  std::uint64_t generation = 0;
  std::size_t worker_count = 0;
  std::size_t pending_count = 0;
  int prepares = 0;
  int switches = 0;
  bool replaces_workers = true;
  bool runs_old_binary = false;
  bool listening = false;
  bool changing = false;
  bool on_trial = false;
  bool reload_owed = false;
  bool exited = false;
};

void check_all_is_served(World& world) {
  world.calm_down();
  if (world.exited) return;  // The start itself failed.
  REQUIRE_FALSE((world.reload_owed || world.changing));
  REQUIRE(world.processes.size() == world.worker_count);
  for (const auto& [id, process] : world.processes)
    REQUIRE((process.accepting && process.generation == world.generation));
}

TEST_CASE("in any order of events every slot has a worker or awaits one, and none is forgotten") {
  std::uint64_t generations = 0;
  int switches = 0;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    World world(seed);
    world.reload();
    for (std::size_t n = world.random.below(400); n > 0 && !world.exited; --n) {
      world.random_event();
      world.check();
    }
    if (seed % 2 == 0) check_all_is_served(world);
    world.supervisor->request_stop(world.now);
    world.settle();
    if (seed % 3 == 0) world.supervisor->request_stop_now(world.now);
    for (int n = 0; n < 10; ++n) world.random_event();
    world.calm_down();
    REQUIRE(world.exited);
    generations += world.generation;
    switches += world.switches;
  }
  CHECK(generations > 2000);
  CHECK(switches > 1000);
}

TEST_CASE("reloads that arrive during a reload become one more") {
  World world(0, false);
  for (int i = 0; i < 5; ++i) world.reload();
  world.calm_down();
  CHECK(world.prepares == 2);
  CHECK(world.generation == 2);
}

TEST_CASE("a crash is mended at once, a crash loop backs off, and a long life resets it") {
  World world(0, false);
  world.reload();
  world.calm_down();
  const auto crash = [&] {
    world.end(world.processes.begin()->first);
    world.settle();
    return world.processes.empty() ? world.supervisor->next_deadline() - world.now : 0ms;
  };
  for (const Duration delay : {0ms, 0ms, 0ms, 100ms, 200ms, 400ms, 800ms, 1600ms, 3200ms, 5000ms}) {
    REQUIRE((crash() == delay));
    world.pass(delay);
  }
  CHECK(test::has(world.reports.at(0), "keeps dying"));
  world.calm_down();
  CHECK((crash() == 0ms));
}

}  // namespace
}  // namespace baton::master
