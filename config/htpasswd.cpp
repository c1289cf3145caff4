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

Users parse_htpasswd(const std::shared_ptr<const Source>& source, Diagnostics& diagnostics) {
  // Errors name the line but do not show it: it may hold a password.
  const auto report = [&](std::uint32_t line, const std::string& message) {
    diagnostics.add({std::make_shared<Source>(Source{source->name}), line, 1}, message);
  };
  Users users;
  std::string_view rest = without_bom(source->text);
  if (contains(rest, '\0')) {
    report(0, "the file is UTF-16 or not text; save it as UTF-8");
    return users;
  }
  for (std::uint32_t number = 1; !rest.empty(); ++number) {
    std::string_view line = trim(take_line(rest));
    if (line.empty() || line.starts_with('#')) continue;
    const std::string name(trim(take_until(line, ':')));
    const std::string_view hash = trim(take_until(line, ':'));  // A comment may follow.
    if (name.empty() || hash.empty() || contains(line, '\r')) {
      report(number, "expected one name:hash on each line, as the htpasswd command writes it");
    } else if (!is_known_hash(hash)) {
      report(number, "this is not a whole bcrypt, apr1 or SHA hash; make one with `htpasswd -B`");
    } else if (users.try_emplace(name, hash).first->second != hash) {
      report(number, "the user \"" + name + "\" already has another password above");
    }
  }
  return users;
}

}  // namespace baton::config
