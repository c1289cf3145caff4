#include "server/deploy/intake.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "server/deploy/disk.hpp"
#include "server/http/release_files.hpp"

namespace baton::deploy {
namespace {

constexpr std::size_t max_entries = 2'000'000;

[[noreturn]] void refuse_entry(std::string_view path, std::string_view why) {
  throw std::runtime_error(fmt::format("{} in the source {}", path, why));
}

/// With no bytes, whether the file ends at `offset`.
bool continues_with(int fd, std::uint64_t offset, std::string_view bytes, std::string& buffer) {
  buffer.resize(std::max<std::size_t>(bytes.size(), 1));
  const ssize_t size = ::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset));
  return size >= 0 && std::string_view(buffer.data(), static_cast<std::size_t>(size)) == bytes;
}

}  // namespace

void Intake::add(const std::string& path, const TreeEntry& entry) {
  if (entry.type == TreeEntry::Type::special) refuse_entry(path, "is no file, folder or link");
  if (release_.tree.size() >= max_entries)
    refuse_entry(path, "is past the limit of 2,000,000 entries");
  if (path.size() >= PATH_MAX) refuse_entry(path.substr(0, 80) + "...", "is too long a path");
  const auto [known, is_new] = release_.tree.emplace(path, entry);
  if (known->second != entry)
    refuse_entry(path, "comes twice, or is a link or file with entries below it");
  const std::string parent = path.substr(0, path.rfind('/'));
  if (is_new && !parent.empty()) add(parent, {TreeEntry::Type::folder});
}

void Intake::add_file(const std::string& path, const files::ByteSource& bytes) {
  add(path, {});
  const std::string full_path = release_.folder + path;
  if (written_.erase(path) > 0) ::unlink(full_path.c_str());
  const UniqueFd before = live_.has_file(path) ? try_to_open(live_.folder + path) : UniqueFd();
  std::uint64_t same_size = 0;
  std::string_view part = bytes();
  for (; before && continues_with(before.get(), same_size, part, live_buffer_); part = bytes()) {
    if (part.empty()) return;
    same_size += part.size();
  }
  const UniqueFd file = begin_writing(path);
  copy_start(before.get(), same_size, file.get(), full_path);
  for (; !part.empty(); part = bytes()) write_to(file.get(), part, full_path);
}

void Intake::add_file_from(const std::string& path, const std::string& full_path) {
  const UniqueFd file = open_to_read(full_path);
  add_file(path, [&] { return read_some(file.get(), source_buffer_, full_path); });
}

void Intake::add_copy(const std::string& path, const std::string& original) {
  const auto found = release_.tree.find(original);
  if (found == release_.tree.end())
    refuse_entry(path, "is a hard link to a file that has not come");
  if (found->second.type != TreeEntry::Type::file) return add(path, found->second);
  add_file_from(path, (written_.contains(original) ? release_.folder : live_.folder) + original);
}

UniqueFd Intake::begin_writing(const std::string& path) {
  make_room_for(path);
  written_.insert(path);
  return create_file(release_.folder + path);
}

/// On a disk that ignores case, a link can be in the way under another spelling.
void Intake::make_room_for(const std::string& path) const {
  if (!make_parents(release_.folder, path)) refuse_entry(path, "is below a link or a file");
}

bool Intake::has_files() const {
  return std::ranges::any_of(
      release_.tree, [](const auto& each) { return each.second.type == TreeEntry::Type::file; });
}

bool Intake::is_same_as_live() const {
  const auto without_folders = [](Tree tree) {
    std::erase_if(tree,
                  [](const auto& each) { return each.second.type == TreeEntry::Type::folder; });
    return tree;
  };
  // The live release may have folders only for the files that it keeps.
  return written_.empty() && without_folders(release_.tree) == without_folders(live_.tree);
}

Release Intake::finish(Manifest manifest, const timespec& date) {
  release_.manifest = std::move(manifest);
  make_room_for(fmt::format("{}/", http::release_data_folder));
  for (const auto& [path, entry] : release_.tree) {
    if (entry.type == TreeEntry::Type::folder) make_room_for(path + '/');
    if (entry.type != TreeEntry::Type::file) continue;
    ++release_.manifest.file_count;
    if (written_.contains(path)) {
      set_date(release_.folder + path, date);
    } else if (!share_file(live_.folder + path, release_.folder + path)) {
      throw std::runtime_error(fmt::format("{}{} has gone during the deploy", live_.folder, path));
    }
  }
  for (const auto& [path, entry] : release_.tree) {
    if (entry.type != TreeEntry::Type::link) continue;
    const std::string full_path = release_.folder + path;
    checked(::symlink(entry.link_target.c_str(), full_path.c_str()), "cannot make " + full_path);
  }
  return std::move(release_);
}

}  // namespace baton::deploy
