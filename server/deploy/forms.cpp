#include "server/deploy/forms.hpp"

#include <array>
#include <filesystem>

#include "server/deploy/disk.hpp"
#include "server/deploy/workload.hpp"
#include "server/files/compress.hpp"
#include "server/http/release_format.hpp"
#include "server/tls/sha256.hpp"

namespace baton::deploy {
namespace {

// Every client that takes zstd takes one of these too.
constexpr std::array stored_codings{http::Coding::brotli, http::Coding::gzip};

/// It gives `release` the file if `from` has it.
bool has_or_shares(const Release& from, const Release& release, const std::string& path) {
  return std::filesystem::exists(release.folder + path) ||
         (!from.folder.empty() && share_file(from.folder + path, release.folder + path));
}

void store_compressed(const Release& release, const std::string& path, const std::string& stem,
                      const timespec& date) {
  const std::string bytes = release.read(path);
  for (const http::Coding coding : stored_codings) {
    const std::string form = files::compress(coding, bytes, files::Effort::highest);
    if (form.empty()) continue;
    const std::string full_path = release.folder + stem + std::string(extension_of(coding));
    write_to(create_file(full_path).get(), form, full_path);
    set_date(full_path, date);
  }
}

/// RFC 9842 §5: a frame that names the dictionary, and then the data.
void store_delta(const Release& release, const std::string& dictionary_path,
                 const std::string& successor, const std::string& delta_path,
                 files::Effort effort) {
  const std::string dictionary = release.read(dictionary_path);
  const std::string frame =
      files::compress_with_dictionary(release.read(successor), dictionary, effort);
  const auto hash = tls::sha256_of(dictionary);
  std::string delta("\x5e\x2a\x4d\x18\x20\0\0\0", 8);
  delta.append(hash.begin(), hash.end()).append(frame);
  if (frame.empty() || delta.size() >= compressed_size(release, successor)) return;
  replace_file(release.folder + delta_path, delta);
}

}  // namespace

bool share_compressed(const Release& from, const Release& release, const std::string& stem) {
  bool has_any = false;
  for (const http::Coding coding : stored_codings) {
    has_any |= has_or_shares(from, release, stem + std::string(extension_of(coding)));
  }
  return has_any;
}

void store_forms(const Release& release, const Immutables& immutables, const Release& live,
                 const timespec& date) {
  const Families families(release, immutables);
  Workload workload;
  for (const auto& [name, entry] : release.tree) {
    if (entry.type != TreeEntry::Type::file) continue;
    const std::string& path = name;
    const std::uint64_t size = release.size_of(path);
    const bool is_immutable = immutables.contains(path);
    if (!is_immutable && !gets_forms(path, size)) continue;
    const std::string& stem = release.stems.at(path);
    make_parents(release.folder, stem);
    if (is_immutable) {
      const std::string record = release.folder + stem + std::string(http::record_ending);
      write_to(create_file(record).get(), families.announcement_of(path, size), record);
    }
    if (gets_forms(path, size) && !share_compressed(live, release, stem)) {
      workload.add(size,
                   [&release, &path, &date, stem] { store_compressed(release, path, stem, date); });
    }
  }
  workload.run("Compressing files");
}

std::uint64_t compressed_size(const Release& release, const std::string& path) {
  const std::uint64_t size = release.size_of(path);
  if (!gets_forms(path, size)) return size;
  const std::string form = release.data_stem_of(path).append(extension_of(http::Coding::brotli));
  return std::filesystem::exists(release.folder + form) ? release.size_of(form) : size;
}

std::map<std::string, std::uint64_t> store_deltas(const Release& release, const Families& families,
                                                  const Release& live,
                                                  const Families& live_families) {
  Workload workload;
  std::set<std::string> planned;  // Two kept files may have the same content.
  std::map<std::string, std::string> offered;
  for (const auto& kept : release.manifest.kept) {
    const std::string& path = kept.first;
    const std::string successor = families.successor_of(path, release.size_of(path));
    if (successor.empty()) continue;
    const std::string delta =
        release.data_stem_of(successor) +
        http::delta_ending(tls::base64url(tls::sha256_of(release.read(path))));
    if (live_families.is_largest(path)) offered[successor] = delta;
    make_parents(release.folder, delta);
    if (!planned.insert(delta).second || has_or_shares(live, release, delta)) continue;
    // A busy week keeps hundreds of versions of a file, and most visitors hold the last.
    const auto effort = has_file(live.tree, path) ? files::Effort::highest : files::Effort::low;
    workload.add(release.size_of(successor), [&release, &path, successor, delta, effort] {
      store_delta(release, path, successor, delta, effort);
    });
  }
  workload.run("Making deltas");
  std::map<std::string, std::uint64_t> sizes;
  for (const auto& [successor, delta] : offered) {
    if (std::filesystem::exists(release.folder + delta)) sizes[successor] = release.size_of(delta);
  }
  return sizes;
}

}  // namespace baton::deploy
