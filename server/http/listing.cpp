#include "server/http/listing.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "server/http/deploy_paths.hpp"
#include "server/http/guard_finder.hpp"
#include "server/http/listing_page.hpp"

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

/// A copy of all that decides which entries a listing shows, for the thread that makes it.
struct Viewer {
  /// Clients share a listing, so it is for one that sends no header but Host.
  void remove_unlisted(Folder& folder) const {
    const Site site(routes, 0);
    Request request;
    request.host = authority;
    RequestContext context{.site = &site};
    Inquiry inquiry;
    inquiry.context = &context;
    inquiry.origin = origin;
    inquiry.deployed = deployed;
    inquiry.router.begin(request);
    std::unordered_set<std::string> images;
    for (const Entry& entry : folder.entries) {
      if (!site.variant_formats.empty()) images.insert(path + entry.name);
    }
    GuardFinder finder(inquiry, [&](std::string_view image) {
      return image.substr(0, image.rfind('/') + 1) != path || images.contains(std::string(image));
    });
    const Rules& rules = inquiry.rules(path);
    const auto guards_of = [&](const std::string& name, const std::string& real) -> const Guards& {
      return finder.find({earlier_paths, path, name,
                          real.empty() ? real : std::string(rules.mount_of(path)) + real,
                          folder.ignores_case});
    };
    const Guards passed = guards_of(path, folder.real_path);
    const auto hides = [&](const Guard& guard) {
      return guard.kind != Guard::Kind::rate && !has_guard(passed, guard);
    };
    std::erase_if(folder.entries, [&](const Entry& entry) {
      const std::string name = path + entry.name;
      const std::string slash = entry.is_folder ? "/" : "";
      const std::string real = entry.real_path.empty() ? "" : entry.real_path + slash;
      return (site.has_rule_files && (is_for_host(rules.in_root(name)) || is_for_host(real))) ||
             (entry.name.starts_with('.') &&
              (!inquiry.rules(name).hidden || names_deploy_folder(name))) ||
             std::ranges::any_of(guards_of(name + slash, real), hides);
    });
  }

  config::Site routes;
  std::shared_ptr<const RuleFiles> deployed;
  std::string authority;
  Origin origin;
  std::string earlier_paths;
  std::string path;
};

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

FolderView::Render make_render(const Inquiry& inquiry, Order order, bool as_json) {
  Viewer viewer{{.routes = inquiry.site().config.routes},
                inquiry.deployed,
                std::string(inquiry.request->host),
                inquiry.origin,
                inquiry.earlier_paths,
                inquiry.target.path};
  return [viewer = std::move(viewer), order, as_json](Folder folder) {
    viewer.remove_unlisted(folder);
    const std::vector<const Entry*> rows = sorted(folder.entries, order);
    return as_json ? listing_json(rows) : listing_html(viewer.path, order, rows);
  };
}

}  // namespace

FolderView listing_view(const Inquiry& inquiry) {
  const Order order = parse_order(inquiry.target.query);
  const std::string_view accept = inquiry.request->accept;
  const bool as_json =
      weight_of_name(accept, "application/json") > weight_of_name(accept, "text/html");
  const bool depends_on_host = inquiry.site().has_conditions || inquiry.has_deployed_guards();
  return {
      .key = fmt::format("{} {} {} {} {} {} {} {}{}", inquiry.site().serial, as_json,
                         static_cast<int>(order.column), order.descending,
                         depends_on_host ? inquiry.request->host : "", inquiry.origin.is_https,
                         inquiry.deployed ? inquiry.deployed->version : "", inquiry.earlier_paths,
                         inquiry.target.path),
      .media_type = as_json ? "application/json" : "text/html; charset=utf-8",
      .make_render = [&inquiry, order, as_json] { return make_render(inquiry, order, as_json); }};
}

}  // namespace baton::http
