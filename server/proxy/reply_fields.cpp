#include "server/proxy/reply_fields.hpp"

#include "core/text.hpp"
#include "server/proxy/fields.hpp"

namespace baton::proxy {

void ReplyFields::add(std::string_view piece) {
  lines_.append(piece.data(), piece.data() + piece.size());
  total_size_ += piece.size();
}

void ReplyFields::end_name() {
  name_size_ = lines_.size() - kept_size_;
  add(":");
}

void ReplyFields::end_field() {
  add("\n");
  const std::string_view line = lines().substr(kept_size_, lines_.size() - kept_size_ - 1);
  const std::string_view name = line.substr(0, name_size_);
  const std::string_view value = trim(line.substr(name_size_ + 1));
  if (!is_token(name) || !is_one_line(value)) {
    fault_ = "a field is malformed";
  } else if (kind_of_field(name) == FieldKind::hop_by_hop) {
    read_hop_by_hop(name, value);
  } else if (!equals_ignoring_case(name, "date")) {  // The client gets baton's own Date.
    ++kept_count_;
    kept_size_ = lines_.size();
  }
  lines_.resize(kept_size_);
}

void ReplyFields::read_hop_by_hop(std::string_view name, std::string_view value) {
  if (equals_ignoring_case(name, "connection")) {
    connection_.append(value) += ',';
  } else if (equals_ignoring_case(name, "upgrade")) {
    upgrades_to_websocket_ = equals_ignoring_case(value, "websocket");
  } else if (equals_ignoring_case(name, "transfer-encoding") &&
             !equals_ignoring_case(value, "chunked")) {
    fault_ = "its transfer coding is not chunked";
  }
}

void ReplyFields::clear() {
  lines_.clear();
  connection_.clear();
  kept_count_ = kept_size_ = 0;
  fault_ = {};
  upgrades_to_websocket_ = false;
}

http::Relay::Fields ReplyFields::list() const {
  const ConnectionOptions options(connection_);
  http::Relay::Fields fields;
  fields.reserve(kept_count_);
  for (std::string_view rest = lines(); !rest.empty();) {
    std::string_view value = take_until(rest, '\n');
    const std::string_view name = take_until(value, ':');
    if (!options.has(name)) fields.emplace_back(name, trim(value));
  }
  return fields;
}

}  // namespace baton::proxy
