#include "server/http/listing.hpp"

#include <algorithm>
#include <cstring>

#include "server/http/listing_page.hpp"
#include "server/http/router.hpp"
#include "server/http/rule_files.hpp"

namespace baton::http {
namespace {

using Entry = Folder::Entry;

Order parse_order(std::string_view query) {
  Order order;
  for (take_until(query, '?'); !query.empty();) {
    const std::string_view parameter = take_until(query, '&');
    if (parameter == "sort=size") order.column = Order::Column::size;
    if (parameter == "sort=date") order.column = Order::Column::date;
    if (parameter == "order=desc") order.descending = true;
  }
  return order;
}

void remove_unlisted(const Site& site, const std::string& path, std::vector<Entry>& entries) {
  Router router;
  const Rules& folder = router.rules(site, path);
  const std::string mount = path.substr(0, path.size() - folder.in_root(path).size());
  const auto is_open = [&](const std::string& name, const Entry& entry) {
    return router.is_open(site, name, folder.guard) &&
           (!entry.is_folder || router.is_open(site, name + "/", folder.guard));
  };
  std::erase_if(entries, [&](const Entry& entry) {
    const std::string name = path + entry.name;
    if (site.has_rule_files && is_rule_file(folder.in_root(name))) return true;
    if (entry.name.starts_with('.') && !router.rules(site, name).hidden) return true;
    return !is_open(name, entry) ||
           (!entry.real_path.empty() && !is_open(mount + entry.real_path, entry));
  });
}

/// Folders come first. Names sort without regard to case, and "v9" before "v10".
std::vector<const Entry*> sorted(const std::vector<Entry>& entries, Order order) {
  struct Row {
    const Entry* entry;
    std::int64_t rank;
    std::string lower_name;
  };
  std::vector<Row> rows;
  rows.reserve(entries.size());
  for (const Entry& entry : entries) {
    const std::int64_t rank = order.column == Order::Column::date ? entry.modified
                              : order.column == Order::Column::size
                                  ? static_cast<std::int64_t>(entry.size)
                                  : 0;
    rows.push_back({&entry, rank, lower_case(entry.name)});
  }
  const auto before = [](const Row& a, const Row& b) {
    if (a.rank != b.rank) return a.rank < b.rank;
    const int by_name = ::strverscmp(a.lower_name.c_str(), b.lower_name.c_str());
    return by_name != 0 ? by_name < 0 : a.entry->name < b.entry->name;
  };
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) {
    if (a.entry->is_folder != b.entry->is_folder) return a.entry->is_folder;
    return order.descending ? before(b, a) : before(a, b);
  });
  std::vector<const Entry*> result(rows.size());
  std::transform(rows.begin(), rows.end(), result.begin(), [](auto& row) { return row.entry; });
  return result;
}

FolderView::Render make_render(const Site& site, const std::string& path, Order order,
                               bool as_json) {
  return [own = config::Site{.routes = site.config.routes}, path, order, as_json](Folder folder) {
    remove_unlisted(Site(own, 0), path, folder.entries);
    const std::vector<const Entry*> rows = sorted(folder.entries, order);
    return as_json ? listing_json(rows) : listing_html(path, order, rows);
  };
}

}  // namespace

FolderView listing_view(const Site& site, const Request& request, const Target& target) {
  const Order order = parse_order(target.query);
  const bool as_json = weight_of_type(request.accept, "application/json") >
                       weight_of_type(request.accept, "text/html");
  return {.key = fmt::format("{} {} {} {} {}", site.serial, as_json, static_cast<int>(order.column),
                             order.descending, target.path),
          .media_type = as_json ? "application/json" : "text/html; charset=utf-8",
          .make_render = [&site, &target, order, as_json] {
            return make_render(site, target.path, order, as_json);
          }};
}

}  // namespace baton::http
