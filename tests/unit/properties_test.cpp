#include "tests/fuzz/targets.hpp"
#include "tests/unit/support.hpp"

namespace baton::fuzz {
namespace {

std::string mutated(std::string text, test::Random& random) {
  for (std::size_t edits = random.below(4); edits > 0 && !text.empty(); --edits) {
    const std::size_t at = random.below(text.size());
    const std::size_t kind = random.below(3);
    if (kind == 0) text[at] = static_cast<char>(random.below(256));
    if (kind == 1) text.erase(at, random.below(8));
    if (kind == 2) text.insert(at, text.substr(random.below(text.size()), random.below(12)));
  }
  return text;
}

TEST_CASE("the fuzz targets' properties hold for mutations of their seeds") {
  for (const auto& targets :
       {forwarding_targets(), nginx_targets(), parser_targets(), session_targets()}) {
    for (const Target& target : targets) {
      // Its mutations could send the resolver to the network, so it has a test of its own.
      const int rounds = target.name == "config" ? 0 : target.name == "nginx" ? 150 : 1000;
      for (const std::string& seed : target.seeds) {
        test::Random random(10);
        CAPTURE(target.name);
        REQUIRE_NOTHROW(target.run(seed));
        for (int round = 0; round < rounds; ++round)
          REQUIRE_NOTHROW(target.run(mutated(seed, random)));
      }
    }
  }
}

}  // namespace
}  // namespace baton::fuzz
