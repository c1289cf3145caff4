#include "server/master/credentials.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/htpasswd.hpp"
#include "core/fd.hpp"
#include "core/text.hpp"
#include "server/http/date.hpp"
#include "server/tls/keys.hpp"

namespace baton::master {
namespace {

constexpr std::size_t max_file_size = 16 * 1024 * 1024;  // Some 200,000 users.

/// The setting that names a credential's file.
std::string_view key_of(const ipc::Credential& credential, std::size_t file) {
  if (!credential.is_certificate()) return credential.is_client_ca() ? "client_ca" : "users";
  return file == 0 ? "certificate" : "key";
}

/// The paths and versions, which is all that a reading starts from.
ipc::Credential without_texts(const ipc::Credential& credential) {
  ipc::Credential bare{credential.name};
  for (const auto& file : credential.files) bare.files.push_back({file.path, file.version});
  return bare;
}

/// A credential that is not yet known. If it has no files to read, it gets its texts here.
ipc::Credential new_credential(const std::string& name,
                               const std::vector<const config::SecretFile*>& files) {
  ipc::Credential credential{name};
  for (const config::SecretFile* file : files)
    credential.files.push_back({file->path, {}, file->text});
  if (files[0]->origin == config::SecretFile::Origin::self_signed) {
    std::vector<std::string> names;
    for (std::string_view rest = files[0]->text; !rest.empty();)
      names.emplace_back(take_line(rest));
    credential.files[1].text = tls::make_key();
    credential.files[0].text = tls::make_self_signed(names, credential.files[1].text);
  }
  return credential;
}

/// Why browsers would refuse `pair` for `hosts`. It is parsed, into `parsed`, only for a host that
/// it is not yet known to cover.
std::vector<std::string> reasons_to_distrust(std::span<const config::Host> hosts,
                                             const ipc::Credential& pair,
                                             Credentials::Validity& validity,
                                             std::shared_ptr<const tls::Certificate>& parsed) {
  std::vector<std::string> faults;
  const std::time_t now = std::time(nullptr);
  if (validity.not_after < now)
    faults.push_back("expired on " + http::format_date(validity.not_after));
  if (validity.not_before > now) {
    faults.push_back("is not valid until " + http::format_date(validity.not_before));
  }
  for (const config::Host& host : hosts) {
    if (validity.hosts.contains(host.name)) continue;
    if (!parsed) parsed = tls::Certificate::parse(pair).certificate;
    const std::string example =
        host.name.starts_with('*') ? "any-name" + host.name.substr(1) : host.name;
    if (parsed && parsed->covers(example)) {
      validity.hosts.insert(host.name);
    } else {
      faults.push_back("does not cover " + host.name);
    }
  }
  return faults;
}

}  // namespace

void Credentials::Reading::read_files() {
  const ipc::Credential before = found;
  // The version comes first, so that a change during the read shows as a later one.
  for (auto& file : found.files) {
    if (file.is_on_disk()) file.version = FileVersion::of(file.path);
  }
  if (!is_needed && found == before) return;
  for (auto& file : found.files) {
    std::string& error = errors.emplace_back();
    try {
      if (file.is_on_disk()) file.text = read_file(file.path, max_file_size);
    } catch (const std::exception& cause) {
      error = cause.what();
    }
  }
}

std::map<std::string, Credentials::Reading> Credentials::read(
    const std::vector<ipc::Credential>& wanted, Duration patience) {
  std::set<std::string> paths;
  std::map<std::string, std::vector<Reading>> by_path;
  for (const ipc::Credential& credential : wanted) {
    const auto known = entries_.find(credential.name);
    const bool is_needed = known == entries_.end() || known->second.was_unreadable;
    paths.insert(credential.files.front().path);
    by_path[credential.files.front().path].push_back({credential, is_needed});
  }
  const auto read_at = [by_path = std::move(by_path)](const std::string& path) {
    std::vector<Reading> readings = by_path.at(path);
    for (Reading& reading : readings) reading.read_files();
    return readings;
  };
  std::map<std::string, Reading> by_name;
  for (auto& [path, readings] : disk_.for_each(paths, patience, read_at)) {
    for (Reading& reading : readings) by_name.emplace(reading.found.name, std::move(reading));
  }
  return by_name;
}

void Credentials::load(const config::Config& config, config::Diagnostics& diagnostics) {
  const auto named = config::credentials_of(config);
  std::vector<ipc::Credential> wanted;
  for (const auto& [name, files] : named) {
    const auto known = entries_.find(name);
    wanted.push_back(known != entries_.end() ? without_texts(*known->second.value)
                                             : new_credential(name, files));
  }
  const auto readings = read(wanted, DiskGuard::long_patience);
  for (const auto& [name, files] : named) {
    if (entries_.contains(name)) {
      if (readings.contains(name)) update(readings.at(name), entries_.at(name));
    } else if (!readings.contains(name)) {
      diagnostics.add(files[0]->where, files[0]->path + " is on a disk that does not answer");
    } else {
      add(readings.at(name), files, diagnostics);
    }
  }
}

void Credentials::add(const Reading& reading, const std::vector<const config::SecretFile*>& files,
                      config::Diagnostics& diagnostics) {
  Entry entry;
  const std::vector<Fault> faults = accept(reading, entry);
  if (!faults.empty() && files[0]->origin != config::SecretFile::Origin::acme) {
    for (const Fault& fault : faults) diagnostics.add(files[fault.file]->where, fault.message);
    return;
  }
  entry.value = news_.changed.emplace_back(std::make_shared<ipc::Credential>(
      faults.empty() ? reading.found : without_texts(reading.found)));
  entries_.emplace(reading.found.name, std::move(entry));
}

std::string Credentials::why_unusable(const std::string& chain_and_key) {
  const ipc::Credential::File file{"the new certificate", {}, chain_and_key};
  Entry unused;
  const std::vector<Fault> faults = accept_certificate({"", {file, file}}, unused);
  return faults.empty() ? "" : faults.front().message;
}

std::vector<std::string> Credentials::refresh(const std::set<std::string>& paths) {
  std::vector<ipc::Credential> wanted;
  for (const auto& [name, entry] : entries_) {
    const auto is_meant = [&](const auto& file) { return paths.contains(file.path); };
    if (std::any_of(entry.value->files.begin(), entry.value->files.end(), is_meant)) {
      wanted.push_back(without_texts(*entry.value));
    }
  }
  const auto readings = read(wanted, DiskGuard::short_patience);
  std::vector<std::string> unread;
  for (const auto& [name, files] : wanted) {
    Entry& entry = entries_.at(name);
    if (readings.contains(name)) update(readings.at(name), entry);
    if (!readings.contains(name) || entry.was_unreadable) unread.push_back(files.front().path);
  }
  return unread;
}

/// Returns what is wrong with the files. If nothing is, `entry` learns what they say.
std::vector<Credentials::Fault> Credentials::accept(const Reading& reading, Entry& entry) {
  const ipc::Credential& found = reading.found;
  std::vector<Fault> faults;
  for (std::size_t i = 0; i < reading.errors.size(); ++i) {
    if (!reading.errors[i].empty()) faults.push_back({i, reading.errors[i]});
  }
  entry.was_unreadable = !faults.empty();
  if (faults.empty() && found.is_certificate()) faults = accept_certificate(found, entry);
  if (faults.empty() && found.is_client_ca()) {
    try {
      const tls::Authorities usable(found.files[0]);
    } catch (const std::invalid_argument& error) {
      faults.push_back({0, error.what()});
    }
  } else if (faults.empty() && !found.is_certificate()) {
    const config::Htpasswd parsed = config::parse_htpasswd(found.name, found.files[0].text);
    news_.warnings.insert(news_.warnings.end(), parsed.warnings.begin(), parsed.warnings.end());
    if (!parsed.error.empty()) faults.push_back({0, parsed.error});
  }
  for (Fault& fault : faults) {
    fault.message = fmt::format("{}: {}", key_of(found, fault.file), fault.message);
  }
  return faults;
}

std::vector<Credentials::Fault> Credentials::accept_certificate(const ipc::Credential& found,
                                                                Entry& entry) {
  const auto [certificate, faults] = tls::Certificate::parse(found);
  if (!certificate) return faults;
  if (const std::string cause = context_.why_unusable(*certificate); !cause.empty()) {
    return {{0, fmt::format("{} cannot be used: {}", found.files[0].path, cause)}};
  }
  entry.validity.not_before = certificate->not_before();
  entry.validity.not_after = certificate->not_after();
  entry.validity.hosts = certificate->names();
  return {};
}

void Credentials::update(const Reading& reading, Entry& entry) {
  if (reading.errors.empty()) return;
  ipc::Credential next = reading.found;
  const std::vector<Fault> faults = accept(reading, entry);
  std::string fault;
  if (faults.empty()) {
    news_.applied.push_back(next.files[0].path);
  } else if (next.is_certificate()) {
    // It is no fault that an ACME certificate is missing before its first order.
    if (entry.validity.not_after != 0) {
      fault = faults.front().message + "; the last good certificate stays in use";
    }
    for (std::size_t i = 0; i < 2; ++i) next.files[i].text = entry.value->files[i].text;
  } else {
    fault = faults.front().message + "; it admits nobody until that is mended";
    next.files[0].text.clear();
  }
  if (std::exchange(entry.fault, fault) != fault && !fault.empty()) news_.faults.push_back(fault);
  if (next == *entry.value) return;
  entry.value = news_.changed.emplace_back(std::make_shared<ipc::Credential>(std::move(next)));
}

void Credentials::keep_only(const config::Config& config) {
  const auto named = config::credentials_of(config);
  std::erase_if(entries_, [&](const auto& entry) { return !named.contains(entry.first); });
  std::erase_if(news_.changed, [&](const auto& value) { return !named.contains(value->name); });
}

std::vector<std::string> Credentials::check_certificates(const config::Config& config,
                                                         const ipc::Credentials* only) {
  std::set<const ipc::Credential*> chosen;
  for (const auto& value : only != nullptr ? *only : all()) chosen.insert(value.get());
  std::map<const Entry*, std::shared_ptr<const tls::Certificate>> parsed;
  std::vector<std::string> warnings;
  for (const config::Site& site : config.sites) {
    for (std::size_t i = 0; i < site.pairs().size(); ++i) {
      const config::Tls& pair = site.pairs()[i];
      const auto known = entries_.find(pair.name());
      if (known == entries_.end()) continue;
      Entry& entry = known->second;
      const std::span hosts(site.hosts);
      if (entry.validity.not_after == 0 || !chosen.contains(entry.value.get())) continue;
      for (const std::string& fault :
           reasons_to_distrust(site.uses_acme() ? hosts.subspan(i, 1) : hosts, *entry.value,
                               entry.validity, parsed[&entry])) {
        warnings.push_back(fmt::format("the certificate {} of the site {} {}",
                                       pair.certificate.path, site.name(), fault));
      }
    }
  }
  return warnings;
}

/// After an upgrade, the running config may name a pair that the last release did not have.
const Credentials::Validity& Credentials::validity_of(const config::Tls& tls) const {
  static const Validity none;
  const auto known = entries_.find(tls.name());
  return known != entries_.end() ? known->second.validity : none;
}

std::vector<std::string> Credentials::faults() const {
  std::vector<std::string> all;
  for (const auto& [name, entry] : entries_) {
    if (!entry.fault.empty()) all.push_back(entry.fault);
  }
  return all;
}

ipc::Credentials Credentials::all() const {
  ipc::Credentials values;
  for (const auto& [name, entry] : entries_) values.push_back(entry.value);
  return values;
}

std::map<std::string, FileVersion> Credentials::versions() const {
  std::map<std::string, FileVersion> by_path;
  for (const auto& [name, entry] : entries_) {
    // A file that could not be read counts as unseen, so that it is tried again.
    for (const auto& file : entry.value->files) {
      if (file.is_on_disk())
        by_path[file.path] = entry.was_unreadable ? FileVersion() : file.version;
    }
  }
  return by_path;
}

void Credentials::describe(Record& record) {
  record.entries("credential", entries_, [](Record& part, std::string& name, Entry& entry) {
    ipc::Credential value = entry.value ? *entry.value : ipc::Credential();
    value.describe(part);
    part.field("fault", entry.fault).flag("unreadable", entry.was_unreadable);
    part.field("not before", entry.validity.not_before)
        .field("not after", entry.validity.not_after);
    part.list("covers", entry.validity.hosts);
    name = value.name;
    if (!entry.value) entry.value = std::make_shared<ipc::Credential>(std::move(value));
  });
}

}  // namespace baton::master
