#pragma once

#include "config/config.hpp"
#include "config/document.hpp"

// Parsers for Table, of the values that have to do with HTTP. Those for a table's entries also
// read the entry's key.
namespace baton::config {

std::string as_field_value(Node& node);
std::string as_file_name(Node& node);
Host as_host(Node& node);
Cidr as_cidr(Node& node);
Header as_header(Node& entry);
std::pair<int, std::string> as_error_page(Node& entry);
std::pair<std::string, std::string> as_media_type(Node& entry);
/// "text/html", or "text/" for "text/*".
std::string as_type_pattern(Node& node);
/// Empty for `false`.
std::string as_redirect(Node& node);
/// A path in the site, with placeholders.
std::string as_try(Node& node);
/// An extension, without its dot.
std::string as_variant(Node& node);
std::string as_default_type(Node& node);
Condition as_condition(Node& entry);
/// 0 for `false`.
int as_status(Node& node);
Spa as_spa(Node& node);
Rate as_rate(Node& node);
std::uint64_t as_bandwidth(Node& node);

}  // namespace baton::config
