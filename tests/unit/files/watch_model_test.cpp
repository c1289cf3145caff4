#include <sys/sendfile.h>

#include "tests/unit/files/watch_rig.hpp"

namespace baton::files::watched {
namespace {

/// Changes all that the paths below the root top/current depend on, at random.
class Model : Rig {
 public:
  Model(std::uint64_t seed, std::size_t max_watches, std::string_view file_system)
      : Rig(max_watches), random_(seed), max_watches_(max_watches) {
    folder.write("spare/f", "spare");
    for (const char* name : {"base", "lower", "upper", "work"})
      make_folder(folder.path + "/" + name);
    const bool is_overlay = may_mount && file_system == "overlay";
    if (may_mount && file_system == "tmpfs") mount("tmpfs", base_, "tmpfs", 0, "mode=755");
    const std::string base = std::exchange(base_, is_overlay ? folder.path + "/lower" : base_);
    repair();
    ::link(at("top/r1/f").c_str(), at("alias").c_str());
    ::unlink(at("top/current/way").c_str());  // It would lead behind the overlay's back.
    base_ = base;
    if (is_overlay) {
      const auto layers =
          fmt::format("lowerdir={0}/lower,upperdir={0}/upper,workdir={0}/work", folder.path);
      REQUIRE(mount("overlay", base_, "overlay", 0, layers.c_str()));
    }
    repair();
    root.path = at("top/current");
  }

  ~Model() {
    ::umount2(base_.c_str(), MNT_DETACH);
    unmount_all();
    repair();
  }

  /// Returns how many answers came from events alone.
  std::size_t run() {
    for (int step = 0; step < 150; ++step) {
      CAPTURE(step);
      if (step == 100) overflow_queue();
      wait_for_tick();
      for (std::size_t count = 1 + random_.below(2); count > 0; --count) change_something();
      if (step % 8 == 7) repair();
      for (int round = 0; round < 3; ++round) {
        for (const char* path : paths) check(path);
      }
      REQUIRE(watches.watch_count() <= max_watches_);
    }
    return vouched_;
  }

 private:
  static constexpr std::array paths{"/f", "/d/f", "/d/e/f", "/d/g", "/link", "/way/f", "/d/no/f"};
  static constexpr std::array folders{"top",      "top/r1",     "top/r2",     "top/r1/d",
                                      "top/r2/d", "top/r1/d/e", "top/r2/d/e", "out"};

  std::string at(std::string_view name) const { return base_ + "/" + std::string(name); }
  std::string some_folder() {
    return random_.below(8) == 0 ? at("top/current/d/no") : at(random_.pick(folders));
  }
  std::string some_file() {
    return random_.below(6) == 0 ? at("alias") : at("top/current") + random_.pick(paths);
  }
  static void make_folder(const std::string& path) { ::mkdir(path.c_str(), 0755); }

  /// A path that is not watched goes by timestamps, which may be as coarse as this clock.
  static void wait_for_tick() {
    timespec tick{};
    ::clock_getres(CLOCK_REALTIME_COARSE, &tick);
    ::nanosleep(&tick, nullptr);
  }

  void write(const std::string& path, int flags) {
    const UniqueFd fd(::open(path.c_str(), O_WRONLY | flags, 0644));
    const std::string bytes = fmt::format("{:{}}", ++version_, random_.below(6) == 0 ? 140'000 : 8);
    if (random_.below(4) != 0) return static_cast<void>(write_all(fd.get(), bytes));
    off_t offset = 0;
    ::sendfile(fd.get(), memory_file(bytes).get(), &offset, bytes.size());
  }

  void relink(const std::string& path, const std::string& target) {
    ::symlink(target.c_str(), at("new").c_str());
    if (::rename(at("new").c_str(), path.c_str()) != 0) ::unlink(at("new").c_str());
  }

  bool mount(const char* source, const std::string& place, const char* type, unsigned long flags,
             const char* options) const {
    return may_mount && ::mount(source, place.c_str(), type, flags, options) == 0;
  }

  /// By the table, since the folders around a mount may have been renamed.
  void unmount_all() const {
    const std::string table = read_file("/proc/self/mounts", 1 << 24);
    const std::string start = " " + base_ + "/";
    for (auto found = table.rfind(start); found != table.npos;
         found = table.rfind(start, found - 1)) {
      std::string_view rest = std::string_view(table).substr(found + 1);
      ::umount2(std::string(take_until(rest, ' ')).c_str(), MNT_DETACH);
    }
  }

  /// Puts back what is missing, and leaves the rest alone.
  void repair() {
    for (const char* name : folders) {
      const std::string path = at(name);
      if (std::filesystem::is_symlink(path)) ::unlink(path.c_str());
      make_folder(path);
      for (const std::string& entry : {path, path + "/f"}) {
        if (entry != path) write(entry, O_CREAT | O_EXCL);
        struct stat status {};
        if (::stat(entry.c_str(), &status) == 0 && (status.st_mode & 5) != 5)
          ::chmod(entry.c_str(), 0755);
      }
    }
    ::symlink("r1", at("top/current").c_str());
    ::symlink("d/../d/f", at("top/current/link").c_str());
    ::symlink(at("top/current/d/e").c_str(), at("top/current/way").c_str());
  }

  void overflow_queue() {
    const auto limit = std::stoul(read_file("/proc/sys/fs/inotify/max_queued_events", 64));
    // The kernel merges equal events that follow each other.
    const std::array names{folder.write("noise1", ""), folder.write("noise2", "")};
    for (std::size_t i = 0; i <= limit; ++i) ::chmod(names.at(i % 2).c_str(), 0644);
    for (const char* path : paths) write(at("top/current") + path, O_CREAT);
  }

  void change_something() {
    const std::string file = some_file();
    const std::string place = some_folder();
    const std::string spare = folder.path + "/spare";
    switch (random_.below(16)) {
      case 0:
        return write(file, 0);
      case 1:
        return write(file, O_CREAT | random_.pick(std::array{O_TRUNC, O_APPEND}));
      case 2:
        ::truncate(file.c_str(), 3);
        return;
      case 3:
        write(at("temporary"), O_CREAT | O_TRUNC);
        ::rename(at("temporary").c_str(), file.c_str());
        return;
      case 4:
        ::unlink(file.c_str());
        return;
      case 5:
        ::unlink(at("alias").c_str());
        ::link(file.c_str(), at("alias").c_str());
        return write(at("alias"), 0);
      case 6:
        ::renameat2(AT_FDCWD, file.c_str(), AT_FDCWD, some_file().c_str(), RENAME_EXCHANGE);
        return;
      case 7:
        ::renameat2(AT_FDCWD, place.c_str(), AT_FDCWD, some_folder().c_str(), RENAME_EXCHANGE);
        return;
      case 8:
        return relink(at("top/current"), random_.pick(std::array{"r1", "r2", "../top/r2"}));
      case 9:
        return relink(file,
                      random_.pick(std::array<std::string, 4>{"f", "../f", "e/f", at("out/f")}));
      case 10: {
        const std::string moved = at(std::to_string(++version_));
        if (::rename(place.c_str(), moved.c_str()) == 0) relink(place, moved);
        return;
      }
      case 11:
        ::chmod(file.c_str(), random_.pick(std::array<mode_t, 2>{0, 0755}));
        return;
      case 12:
        ::chmod(place.c_str(), random_.pick(std::array<mode_t, 3>{0, 0311, 0755}));
        return;
      case 13:
        if (::rmdir(place.c_str()) != 0) make_folder(place);
        return;
      case 14:
        random_.below(2) == 0 ? mount("tmpfs", place, "tmpfs", 0, "mode=755")
                              : mount(spare.c_str(), place, "", MS_BIND, nullptr);
        return;
      default:
        return unmount_all();
    }
  }

  void check(const std::string& path) {
    CAPTURE(path);
    const std::size_t lookups = disk.lookups;
    const http::Found found = fetch(path);
    if (disk.lookups == lookups) ++vouched_;
    const AsNobody nobody;
    const Loaded uncached = load(disk, {.root = root,
                                        .path = path,
                                        .policy = store.policy(),
                                        .max_size_in_memory = 1 << 20,
                                        .max_local_size_in_memory = 1 << 20});
    REQUIRE(found.kind == uncached.found.kind);
    if (!found.file) return;
    REQUIRE(found.file->tag == tag_of_bytes(read_file(root.path + path, 1 << 24)));
    REQUIRE(found.file->real_path == uncached.found.file->real_path);
  }

  test::Random random_;
  std::size_t max_watches_;
  std::string base_ = folder.path + "/base";
  std::size_t version_ = 0;
  std::size_t vouched_ = 0;
};

TEST_CASE("whatever happens to a real tree, every answer is what the disk says") {
  const char* const more = std::getenv("BATON_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  for (std::uint64_t seed = 0; seed < (more != nullptr ? std::stoul(more) : 6); ++seed) {
    CAPTURE(seed);
    const bool has_few_watches = seed % 6 >= 4;
    const char* const file_system = std::array{"as /tmp", "overlay", "tmpfs"}.at(seed % 3);
    const std::size_t vouched = Model(seed, has_few_watches ? 9 : 1000, file_system).run();
    CHECK(vouched > (has_few_watches ? 0 : 300));
  }
}

}  // namespace
}  // namespace baton::files::watched
