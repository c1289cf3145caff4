#include "server/worker/keyring.hpp"

#include "config/htpasswd.hpp"
#include "core/invariant.hpp"

namespace baton::worker {

void Keyring::update(const ipc::Credentials& changed) {
  for (const auto& credential : changed) {
    std::shared_ptr<Entry>& known = entries_[credential->name];
    if (!known) known = std::make_shared<Entry>();
    *known = {credential};
  }
}

std::vector<std::shared_ptr<const void>> Keyring::hold_only(const config::Config& config) {
  std::vector<std::shared_ptr<const void>> holds;
  for (const auto& [name, files] : config::credentials_of(config))
    holds.push_back(entries_.at(name));
  // A worker that starts during a reload is born with the credentials of the next config too.
  if (!std::exchange(has_had_config_, true)) return holds;
  std::erase_if(entries_, [](const auto& each) { return each.second.use_count() == 1; });
  return holds;
}

Keyring::Entry& Keyring::entry(const std::string& name) {
  const auto found = entries_.find(name);
  invariant(found != entries_.end(), "a compiled config holds every credential that it names");
  return *found->second;
}

const config::Users& Keyring::users(const config::SecretFile& file) {
  Entry& known = entry(file.path);
  if (!known.users)
    known.users = config::parse_htpasswd(file.path, known.value->files[0].text).users;
  return *known.users;
}

const tls::Certificate* Keyring::certificate(const config::Tls& files) {
  Entry& known = entry(files.name());
  if (!known.certificate) known.certificate = tls::Certificate::parse(*known.value).certificate;
  return known.certificate.get();
}

std::shared_ptr<const tls::Authorities> Keyring::authorities(const config::SecretFile& file) {
  Entry& known = entry(std::string(config::client_ca_prefix) + file.path);
  if (!known.authorities && !known.value->files[0].text.empty()) {
    known.authorities = std::make_shared<tls::Authorities>(known.value->files[0]);
  }
  return known.authorities;
}

std::map<std::string, FileVersion> Keyring::versions() const {
  std::map<std::string, FileVersion> by_path;
  for (const auto& [name, known] : entries_) {
    for (const auto& file : known->value->files) {
      if (file.is_on_disk()) by_path.emplace(file.path, file.version);
    }
  }
  return by_path;
}

}  // namespace baton::worker
