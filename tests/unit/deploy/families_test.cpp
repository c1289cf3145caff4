#include "server/deploy/families.hpp"

#include <doctest/doctest.h>

#include <random>

namespace baton::deploy {

TEST_CASE("a family is a name without its hash or version") {
  for (const auto& [path, family] : std::to_array<std::pair<const char*, const char*>>({
           {"/assets/index-B4x-k9Zq.js", "/assets/index-*.js"},
           {"/assets/vendor-react-_4xak9Z-.js", "/assets/vendor-react-*.js"},
           {"/_astro/client.Dx1abcde.css", "/_astro/client.*.css"},
           {"/chunks/main-app-0123456789abcdef.js", "/chunks/main-app-*.js"},
           {"/js/787.0a1b2c3d.chunk.js", "/js/787.*.chunk.js"},
           {"/_nuxt/B4x-k9Zq.js", "/_nuxt/*.js"},
           {"/lib/vue-3.5.12.min.js", "/lib/vue-*.min.js"},
           {"/pages/[slug]-0123456789abcdef.js", "/pages/*slug*-*.js"},
           {"/a \"b\"\r\n:(c)-12345678.js", "/a*b*c*-*.js"},
       })) {
    CHECK(family_of(path) == family);
  }
}

TEST_CASE("every hash that Rollup can make gives the same family") {
  constexpr std::string_view alphabet = "abcXYZ019-_";
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string path = "/my-page-";
    for (int i = 0; i < 8; ++i) path += alphabet[random() % alphabet.size()];
    CHECK(family_of(path + ".js") == "/my-page-*.js");
  }
}

}  // namespace baton::deploy
