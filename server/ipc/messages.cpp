#include "server/ipc/messages.hpp"

#include <stdexcept>

#include "core/record.hpp"

namespace baton::ipc {

std::string encode(const Message& message) {
  RecordWriter writer;
  writer.number(protocol_version).number(static_cast<int>(message.kind));
  for (const std::string& item : message.items) writer.text(item);
  return writer.bytes();
}

std::optional<Message> decode(std::string_view bytes) {
  try {
    RecordReader reader(bytes);
    if (reader.number() != protocol_version) return std::nullopt;
    Message message{static_cast<Message::Kind>(reader.number())};
    while (!reader.at_end()) message.items.emplace_back(reader.text());
    return message;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace baton::ipc
