#include <sys/mman.h>

#include "tests/unit/files/watch_rig.hpp"

namespace baton::files::watched {
namespace {

TEST_CASE_FIXTURE(Rig, "a write is seen though it moves no timestamp, as the end of a slow one") {
  disk.hides_times = true;
  fetch("/first");  // A thread learns the mount, so that the loop can read the next file.
  folder.write("f", "1");
  fetch("/f");
  folder.write("f", "2");
  CHECK(body_of("/f") == "2");
  REQUIRE(warm_up("/f"));
  folder.write("f", "3");
  CHECK(body_of("/f") == "3");
}

TEST_CASE_FIXTURE(Rig, "a write through mmap shows within a second") {
  const UniqueFd fd(::open(folder.write("f", "1").c_str(), O_RDWR));
  const std::array<timespec, 2> long_ago{};
  ::futimens(fd.get(), long_ago.data());
  auto* byte = static_cast<char*>(::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, fd.get(), 0));
  REQUIRE(warm_up("/f"));
  *byte = '2';
  pass(1s);
  CHECK(body_of("/f") == "2");
  ::munmap(byte, 1);
}

TEST_CASE_FIXTURE(Rig, "a request waits for a writer's close, but not for long") {
  const std::string path = folder.write("f", "old");
  REQUIRE(warm_up("/f"));
  disk.is_later = false;
  UniqueFd writer(::open(path.c_str(), O_WRONLY | O_TRUNC));
  Wait wait = new_request();
  for (const char* part : {"n", "e", "w"}) {
    CHECK(answer("/f", wait).kind == Kind::not_yet);
    write_all(writer.get(), part);
    pass(Pause::step);
  }
  CHECK(answer("/f", wait).kind == Kind::not_yet);
  writer.reset();
  pass(0ms);
  const http::Found found = answer("/f", wait);
  REQUIRE(found.kind == Kind::file);
  CHECK(found.file->content->bytes == "new");

  writer.reset(::open(path.c_str(), O_WRONLY | O_APPEND));
  const TimePoint start = fake_time;
  for (const char* expected : {"new.", "new..", "new..."}) {
    write_all(writer.get(), ".");
    CHECK(body_of("/f") == expected);
  }
  CHECK(fake_time - start <= Pause::limit + Pause::step);
}

TEST_CASE_FIXTURE(Rig, "a writer that stays open and overwrites in place holds up one request") {
  const std::string path = folder.write("f", "0");
  REQUIRE(warm_up("/f"));
  disk.is_later = false;
  const UniqueFd writer(::open(path.c_str(), O_WRONLY));
  const TimePoint start = fake_time;
  for (const char* next : {"1", "2", "3", "4"}) {
    REQUIRE(::pwrite(writer.get(), next, 1, 0) == 1);
    CHECK(body_of("/f") == next);
    pass(50ms);
  }
  CHECK(fake_time - start < 2 * Pause::limit);
}

TEST_CASE_FIXTURE(Rig,
                  "a change that has no close holds up no request, and hides no later writer") {
  const std::string path = folder.write("f", "old");
  REQUIRE(warm_up("/f"));
  const std::array<timespec, 2> only_mtime{{{0, UTIME_OMIT}, {0, UTIME_NOW}}};
  const TimePoint start = fake_time;
  SUBCASE("touch -m") {
    disk.is_later = false;
    REQUIRE(::utimensat(AT_FDCWD, path.c_str(), only_mtime.data(), 0) == 0);
    CHECK(body_of("/f") == "old");
  }
  SUBCASE("truncate, a while ago") {
    REQUIRE(::truncate(path.c_str(), 1) == 0);
    CHECK(body_of("/f") == "o");
  }
  CHECK(fake_time == start);
  pass(1100ms);
  disk.is_later = false;
  const UniqueFd writer(::open(path.c_str(), O_WRONLY | O_TRUNC));
  Wait wait = new_request();
  for (int step = 0; step < 3; ++step) {
    CHECK(answer("/f", wait).kind == Kind::not_yet);
    pass(Pause::step);
  }
}

TEST_CASE_FIXTURE(Rig, "a mount costs only the watches below it") {
  if (!can_mount()) return;
  folder.write("kept/f", "kept");
  folder.write("a b/f", "below");
  REQUIRE((warm_up("/kept/f") && warm_up("/a b/f")));
  const std::string point = folder.path + "/a b";
  for (const char* expected : {"none", "below", "none", "below"}) {
    const bool mounts = expected == std::string_view("none");
    REQUIRE((mounts ? ::mount("", point.c_str(), "tmpfs", 0, "")
                    : ::umount2(point.c_str(), MNT_DETACH)) == 0);
    disk.lookups = 0;
    CHECK(body_of("/kept/f") == "kept");
    CHECK(disk.lookups == 0);
    CHECK(body_of("/a b/f") == expected);
    warm_up("/a b/f");
  }
}

TEST_CASE_FIXTURE(Rig, "a huge folder is not watched, and its files are as fresh") {
  const std::string first = folder.write("d/f", "1");
  // Long names make it huge soonest. A file system that counts entries needs more of them.
  for (int i = 0; i < 60'000; ++i) {
    struct stat status {};
    if (::stat((folder.path + "/d").c_str(), &status) != 0 || status.st_size > 1 << 20) break;
    std::filesystem::create_hard_link(first, fmt::format("{}/d/{:0>250}", folder.path, i));
  }
  CHECK(!warm_up("/d/f"));
  folder.write("d/f", "22");
  CHECK(body_of("/d/f") == "22");
}

TEST_CASE_FIXTURE(Rig, "only what is asked for again is watched, while it is cached and in use") {
  for (int i = 0; i < 20; ++i) folder.write(fmt::format("d/{}", i), "x");
  for (int i = 0; i < 20; ++i) fetch(fmt::format("/d/{}", i));
  CHECK(watches.watch_count() == 0);
  for (int i = 0; i < 20; ++i) CHECK(warm_up(fmt::format("/d/{}", i)));
  const std::size_t all = watches.watch_count();
  CHECK(all > 20);

  SUBCASE("evicted") {
    cache.set_capacity(0);
    CHECK(watches.watch_count() == 0);
  }
  SUBCASE("idle") {
    for (int minute = 0; minute < 2; ++minute) {
      fetch("/d/0");
      pass(60s);
    }
    CHECK(watches.watch_count() == all - 19);
  }
}

TEST_CASE_FIXTURE(Rig,
                  "a missing path is watched, but nothing below a folder that we cannot read") {
  folder.write("open/f", "x");
  folder.write("closed/f", "x");
  ::chmod((folder.path + "/closed").c_str(), 0311);
  CHECK(warm_up("/open/none"));
  CHECK(!warm_up("/closed/f"));
  ::chmod((folder.path + "/closed").c_str(), 0755);
  fetch("/open/none");
  CHECK(warm_up("/closed/f"));
}

}  // namespace
}  // namespace baton::files::watched
