#include <linux/magic.h>
#include <sys/sysmacros.h>

#include "core/escape.hpp"
#include "server/files/compress.hpp"
#include "server/files/digest.hpp"
#include "server/files/mounts.hpp"
#include "tests/unit/support.hpp"

namespace baton::files {
namespace {

ByteSource in_parts(std::string_view bytes, std::size_t size) {
  return [bytes, size]() mutable {
    const std::string_view part = bytes.substr(0, size);
    bytes.remove_prefix(part.size());
    return part;
  };
}

TEST_CASE("the UTF-8 check agrees with the escaper, however the bytes are cut up") {
  constexpr std::array parts{"a",    "a run of ASCII that is longer than one block",
                             "é",    "한",
                             "😀",    "\xE9",
                             "\xA0", "\xED",
                             "\xC0", "\xF4\x90"};
  test::Random random(1);
  int valid = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (std::size_t count = random.below(6); count > 0; --count) text += random.pick(parts);
    Utf8Check check;
    const ByteSource source = in_parts(text, 1 + random.below(70));
    for (std::string_view part = source(); !part.empty(); part = source()) check.add(part);
    CHECK(check.passed() == (html_escaped(text) == text));
    valid += check.passed() ? 1 : 0;
  }
  CHECK(valid > 500);
  CHECK(valid < 4500);
}

TEST_CASE("a compressed stream matches just its original, however the bytes are cut up") {
  std::string text;
  for (int i = 0; text.size() < 128 * 1024; ++i) text += std::to_string(i * i);
  text.resize(128 * 1024);  // The decoder's buffer is then full just as the stream ends.
  for (const http::Coding coding : http::codings) {
    const std::string packed = compress(coding, text, Effort::quick);
    CHECK(decompress(coding, packed, text.size()) == text);
    CHECK_THROWS(decompress(coding, packed, text.size() - 1));
    for (const std::size_t size : std::array<std::size_t, 3>{7, 4096, 1 << 20}) {
      const auto matches = [&](const std::string& compressed, const std::string& expected) {
        return decompresses_to(coding, in_parts(compressed, size), in_parts(expected, size));
      };
      CHECK(matches(packed, text));
      CHECK_FALSE(matches(packed, text + "x"));
      CHECK_FALSE(matches(packed, text.substr(0, text.size() - 1)));
      CHECK_FALSE(matches(packed, text.substr(0, text.size() - 1) + "x"));
      CHECK_FALSE(matches(packed.substr(0, packed.size() - 1), text));
      CHECK_FALSE(matches(packed + "x", text));
      CHECK_FALSE(matches("", ""));
    }
  }
}

TEST_CASE("a mount is local only if its own type is known to be") {
  constexpr std::string_view mountinfo =
      "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
      "40 22 0:41 / /mnt/a\\040-\\040b rw,relatime - 9p host0 rw,trans=virtio\n";
  CHECK(classify_mount(EXT4_SUPER_MAGIC, makedev(8, 1), mountinfo) == MountKind::local);
  CHECK(classify_mount(EXT4_SUPER_MAGIC, makedev(0, 41), mountinfo) == MountKind::remote);
  CHECK(classify_mount(TMPFS_MAGIC, makedev(0, 41), mountinfo) == MountKind::remote);
  CHECK(classify_mount(BTRFS_SUPER_MAGIC, makedev(0, 4), mountinfo) == MountKind::local);
  CHECK(classify_mount(0x786F4256, makedev(0, 50), mountinfo) == MountKind::remote);  // vboxsf
}

}  // namespace
}  // namespace baton::files
