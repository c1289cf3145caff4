#include "core/text.hpp"
#include "core/character_set.hpp"
#include "core/name_table.hpp"
#include "tests/unit/support.hpp"

namespace baton {
namespace {

TEST_CASE("a character set has its members, and no other byte") {
  static constexpr CharacterSet set(is_digit, "-\xff");
  for (int byte = 0; byte < 256; ++byte) {
    const char c = static_cast<char>(byte);
    const bool is_member = is_digit(c) || c == '-' || byte == 0xff;
    CHECK(set.has(c) == is_member);
    CHECK(set.has_all(std::string("12") + c + "3") == is_member);
  }
  CHECK(set.has_all(""));
}

TEST_CASE("a name table finds what a search of its entries would") {
  constexpr auto entries = std::to_array<Named<int>>({{"x-forwarded-proto", 0},
                                                      {"te", 1},
                                                      {"a", 2},
                                                      {"ae", 3},
                                                      {"t-", 4},
                                                      {"the-longest-name-there-is-here", 5}});
  static constexpr NameTable table(entries);
  const auto check = [&](std::string_view name) {
    const auto* expected = std::ranges::find_if(
        entries, [&](const auto& entry) { return equals_ignoring_case(entry.name, name); });
    const int* found = table.find(name);
    REQUIRE((found != nullptr ? *found : -1) == (expected != entries.end() ? expected->value : -1));
  };
  for (const auto& entry : entries) {
    for (std::size_t at = 0; at < entry.name.size(); ++at) {
      std::string name(entry.name);
      check(name.substr(0, at));
      check(name + std::string(at + 1, 'e'));
      for (int byte = 0; byte < 256; ++byte) {
        name[at] = static_cast<char>(byte);
        check(name);
      }
    }
  }
}

}  // namespace
}  // namespace baton
