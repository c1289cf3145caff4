#include "server/http/listing_page.hpp"

#include <algorithm>
#include <array>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "server/http/date.hpp"
#include "server/http/target.hpp"

namespace baton::http {
namespace {

constexpr std::string_view listing_style = R"(
:root{color-scheme:light dark;--link:#0b57d0;--dim:#5f6368;--line:#8883}
@media(prefers-color-scheme:dark){:root{--link:#8ab4f8;--dim:#a0a6ad}}
body{font:16px/1.4 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}
h1{font-size:1.35rem;font-weight:500;overflow-wrap:anywhere;color:var(--dim)}
h1 a{padding:0 .25em}
a{color:var(--link);text-decoration:none}
a:hover,button:hover{text-decoration:underline}
table{width:100%;border-collapse:collapse;table-layout:fixed}
th,td{border-bottom:1px solid var(--line);padding:0;text-align:right;color:var(--dim)}
th,td+td{font-size:.875rem;font-variant-numeric:tabular-nums;white-space:nowrap}
button,td a{display:block;padding:.55rem 0}
button{width:100%;border:0;background:none;color:inherit;font:inherit;text-align:inherit;cursor:pointer}
tr>:first-child{text-align:left;overflow-wrap:anywhere}
th:nth-child(2){width:6rem}
th:nth-child(3){width:10rem}
td a[href$="/"]{font-weight:600}
tbody tr:hover{background:#8881}
p{color:var(--dim);font-size:.875rem}
@media(max-width:32rem){
body{margin:1rem auto}th:nth-child(2){width:4.75rem}th:nth-child(3){width:6.25rem}small{display:none}}
small{font:inherit}
)";

std::string link_to(const Folder::Entry& entry) {
  return encode_path(entry.name) + (entry.is_folder ? "/" : "");
}

std::string format_size(std::uint64_t size) {
  if (size < 1024) return fmt::format("{} B", size);
  auto value = static_cast<double>(size) / 1024;
  std::size_t unit = 0;
  for (; value >= 1023.95; value /= 1024) ++unit;
  return fmt::format("{:.1f} {}iB", value, "KMGTPE"[unit]);
}

std::string breadcrumbs(std::string_view path) {
  std::string html;
  while (!path.empty()) {
    const std::string_view name = take_until(path, '/');
    std::string up = "./";
    for (auto levels = std::count(path.begin(), path.end(), '/'); levels > 0; --levels) up += "../";
    html += fmt::format(R"(<a href="{}">{}</a>/)", up, name.empty() ? "Home" : html_escaped(name));
  }
  return html;
}

/// These are forms, because mirroring tools and crawlers would fetch a copy for each link.
std::string column_heads(Order order) {
  constexpr std::array keys{"name", "size", "date"};
  constexpr std::array titles{"Name", "Size", "Modified"};
  std::string html;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const bool is_current = i == static_cast<std::size_t>(order.column);
    const char* direction = order.descending ? "descending" : "ascending";
    const char* arrow = order.descending ? " ↓" : " ↑";
    html += fmt::format(R"(<th aria-sort="{}"><form><input type="hidden" name="sort" value="{}">)"
                        R"(<button name="order" value="{}">{}{}</button></form></th>)",
                        is_current ? direction : "none", keys.at(i),
                        is_current && !order.descending ? "desc" : "asc", titles.at(i),
                        is_current ? arrow : "");
  }
  return html;
}

}  // namespace

std::string listing_html(std::string_view path, Order order, Rows rows) {
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>Index of {}</title>\n<style>{}</style>\n<h1>{}</h1>\n"
      "<table>\n<thead><tr>{}</tr></thead>\n<tbody>\n",
      html_escaped(path), listing_style, breadcrumbs(path), column_heads(order));
  for (const Folder::Entry* entry : rows) {
    html += fmt::format("<tr><td><a href=\"{}\">{}{}</a><td>{}<td>{}\n", link_to(*entry),
                        html_escaped(entry->name), entry->is_folder ? "/" : "",
                        entry->is_folder ? "–" : format_size(entry->size),
                        format_time("%Y-%m-%d <small>%H:%M</small>", entry->modified));
  }
  return html += fmt::format("</tbody>\n</table>\n<p>{} {}. Times are UTC.</p>\n</html>\n",
                             rows.size(), rows.size() == 1 ? "entry" : "entries");
}

std::string listing_json(Rows rows) {
  std::string json = "[";
  for (const Folder::Entry* entry : rows) {
    json += json.size() > 1 ? ",\n{\"name\":\"" : "\n{\"name\":\"";
    append_json_escaped(json, entry->name);
    json += fmt::format(R"(","href":"{}","type":"{}","size":{},"modified":"{}"}})", link_to(*entry),
                        entry->is_folder ? "folder" : "file", entry->size,
                        format_time("%Y-%m-%dT%H:%M:%SZ", entry->modified));
  }
  return json += "\n]\n";
}

}  // namespace baton::http
