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
  };

  std::string name;  // As in config::credentials_of().
  std::vector<File> files;

  bool is_certificate() const { return files.size() == 2; }
  bool is_client_ca() const { return name.starts_with(config::client_ca_prefix); }
  bool operator==(const Credential&) const = default;

  RecordWriter to_record() const;
  static Credential from_record(const RecordReader& record);
};

using Credentials = std::vector<std::shared_ptr<const Credential>>;

std::string encode(const Credentials& credentials);
Credentials decode_credentials(std::string_view bytes);

}  // namespace baton::ipc
