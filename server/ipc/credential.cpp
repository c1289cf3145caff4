#include "server/ipc/credential.hpp"

namespace baton::ipc {
namespace {

RecordWriter file_record(const Credential::File& file) {
  const FileVersion& version = file.version;
  RecordWriter record;
  record.text("path", file.path).text("text", file.text);
  record.count("device", version.device).count("inode", version.inode).count("size", version.size);
  record.number("mtime", version.modified.seconds).number("mtime ns", version.modified.nanoseconds);
  record.number("ctime", version.changed.seconds).number("ctime ns", version.changed.nanoseconds);
  return record;
}

Credential::File file_of(const RecordReader& record) {
  FileVersion version;
  version.device = record.count("device");
  version.inode = record.count("inode");
  version.size = record.count("size");
  version.modified = {record.number("mtime"), record.number("mtime ns")};
  version.changed = {record.number("ctime"), record.number("ctime ns")};
  return {std::string(record.text("path")), version, std::string(record.text("text"))};
}

}  // namespace

RecordWriter Credential::to_record() const {
  RecordWriter record;
  record.text("name", name);
  for (const File& file : files) record.record("file", file_record(file));
  return record;
}

Credential Credential::from_record(const RecordReader& record) {
  Credential credential{std::string(record.text("name"))};
  for (const RecordReader& file : record.records("file")) credential.files.push_back(file_of(file));
  return credential;
}

std::string encode(const Credentials& credentials) {
  RecordWriter record;
  for (const auto& credential : credentials) record.record("credential", credential->to_record());
  return record.bytes();
}

Credentials decode_credentials(std::string_view bytes) {
  Credentials credentials;
  for (const RecordReader& record : RecordReader(bytes).records("credential")) {
    credentials.push_back(std::make_shared<Credential>(Credential::from_record(record)));
  }
  return credentials;
}

}  // namespace baton::ipc
