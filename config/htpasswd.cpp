#include "config/htpasswd.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace baton::config {
namespace {

struct Scheme {
  std::string_view prefix;
  std::size_t last_part_size;  // After the last "$", or after the prefix.
};

constexpr auto schemes = std::to_array<Scheme>({
    {"$apr1$", 22},
    {"$2y$", 53},
    {"$2b$", 53},
    {"$2a$", 53},
    {"$5$", 43},
    {"$6$", 86},
    {"$y$", 43},
    {"$1$", 22},
    {"{SHA}", 28},
});

bool is_known_hash(std::string_view hash) {
  return std::any_of(schemes.begin(), schemes.end(), [&](const Scheme& scheme) {
    const std::size_t start = std::max(hash.rfind('$') + 1, scheme.prefix.size());
    return hash.starts_with(scheme.prefix) && hash.size() - start == scheme.last_part_size;
  });
}

}  // namespace

Htpasswd parse_htpasswd(const std::string& path, std::string_view text) {
  std::string_view rest = without_bom(text);
  if (contains(rest, '\0')) return {.error = path + " is UTF-16 or not text; save it as UTF-8"};
  const auto source = std::make_shared<const Source>(Source{path});
  Diagnostics diagnostics;
  Users users;
  std::map<std::string_view, std::uint32_t> first_lines;
  for (std::uint32_t number = 1; !rest.empty(); ++number) {
    // A warning names the line but shows nothing of it: it may hold a password.
    const auto skip = [&](const std::string& reason) {
      diagnostics.warn({source, number}, "this line admits nobody: " + reason);
    };
    std::string_view line = trim(take_line(rest));
    if (line.empty() || line.starts_with('#')) continue;
    const bool is_one_entry = contains(line, ':') && !contains(line, '\r');
    const std::string_view name = trim(take_until(line, ':'));
    const std::string_view hash = trim(take_until(line, ':'));  // A comment may follow.
    if (!is_one_entry || name.empty()) {
      skip("expected one name:hash on each line, as the htpasswd command writes it");
    } else if (const auto [first, is_new] = first_lines.try_emplace(name, number); !is_new) {
      skip("its user is already on line " + std::to_string(first->second));
    } else if (!is_known_hash(hash)) {
      skip("it has no whole bcrypt, apr1 or SHA hash; make one with `htpasswd -B`");
    } else {
      users.emplace(name, hash);
    }
  }
  return {std::move(users), diagnostics.warnings()};
}

}  // namespace baton::config
