#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "core/file_version.hpp"
#include "core/record.hpp"

namespace baton::ipc {

/// A password file, a file of client CAs, or a certificate and its key, as the master has read
/// them. Workers cannot open these files themselves.
struct Credential {
  struct File {
    std::string path;
    FileVersion version;  // As last seen, even if `text` is from an earlier one that was good.
    std::string text;

    /// False for what is made, or written in the config.
    bool is_on_disk() const { return path.starts_with('/'); }
    bool operator==(const File&) const = default;

    void describe(Record& record) {
      record.field("path", path).field("text", text).field("size", version.size);
      record.field("device", version.device).field("inode", version.inode);
      record.field("mtime", version.modified.seconds);
      record.field("mtime ns", version.modified.nanoseconds);
      record.field("ctime", version.changed.seconds).field("ctime ns", version.changed.nanoseconds);
    }
  };

  std::string name;  // As in config::credentials_of().
  std::vector<File> files;

  bool is_certificate() const { return files.size() == 2; }
  bool is_client_ca() const { return name.starts_with(config::client_ca_prefix); }
  bool operator==(const Credential&) const = default;
  void describe(Record& record) { record.field("name", name).list("file", files); }
};

using Credentials = std::vector<std::shared_ptr<const Credential>>;

}  // namespace baton::ipc
