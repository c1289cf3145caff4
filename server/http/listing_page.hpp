#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/http/services.hpp"

namespace baton::http {

struct Order {
  enum class Column { name, size, date };

  Column column = Column::name;
  bool descending = false;
};

using Rows = std::span<const Folder::Entry* const>;

/// All links are relative, so the page also works below a proxy's prefix.
std::string listing_html(std::string_view path, Order order, Rows rows);
std::string listing_json(Rows rows);

}  // namespace baton::http
