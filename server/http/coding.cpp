#include "server/http/coding.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace baton::http {
namespace {

constexpr int full_weight = 1000;
constexpr int not_named = -1;

/// RFC 9110 §12.4.2. A weight that we cannot read is taken as a refusal.
int parse_weight(std::string_view parameters) {
  while (!parameters.empty()) {
    std::string_view value = take_until(parameters, ';');
    if (!equals_ignoring_case(trim(take_until(value, '=')), "q")) continue;
    value = trim(value);
    const std::string_view whole = take_until(value, '.');
    if (!std::all_of(value.begin(), value.end(), is_digit)) return 0;
    if (whole != "0") return whole == "1" ? full_weight : 0;
    int weight = 0;
    for (std::size_t i = 0; i < 3; ++i)
      weight = weight * 10 + (i < value.size() ? value[i] - '0' : 0);
    return weight;
  }
  return full_weight;
}

template <class Visit>
void for_each_item(std::string_view list, Visit visit) {
  while (!list.empty()) {
    std::string_view item = take_until(list, ',');
    const std::string_view name = trim(take_until(item, ';'));
    visit(name, parse_weight(item));
  }
}

}  // namespace

AcceptedCodings accepted_codings(std::string_view accept_encoding) {
  std::array<int, 4> weights{not_named, not_named, not_named, not_named};
  const auto weight = [&](Coding coding) -> int& {
    return weights[static_cast<std::size_t>(coding)];
  };
  int others = 0;
  for_each_item(accept_encoding, [&](std::string_view name, int value) {
    if (name == "*") others = value;
    if (equals_ignoring_case(name, "x-gzip")) name = "gzip";
    for (const Coding coding : {Coding::gzip, Coding::brotli, Coding::zstd, Coding::identity}) {
      if (equals_ignoring_case(name, name_of(coding))) weight(coding) = value;
    }
  });
  AcceptedCodings accepted;
  for (const Coding coding : codings) {
    if (weight(coding) == not_named) weight(coding) = others;
    if (weight(coding) == 0 || weight(coding) < weight(Coding::identity)) continue;
    std::size_t place = accepted.count++;
    for (; place > 0 && weight(accepted.storage[place - 1]) < weight(coding); --place) {
      accepted.storage[place] = accepted.storage[place - 1];
    }
    accepted.storage[place] = coding;
  }
  for (const Coding coding : {Coding::brotli, Coding::gzip, Coding::zstd}) {
    if (weight(coding) == weight(accepted.storage.front())) accepted.quickest = coding;
  }
  return accepted;
}

int weight_of_name(std::string_view field, std::string_view wanted) {
  int weight = 0;
  for_each_item(field, [&](std::string_view name, int value) {
    if (equals_ignoring_case(name, wanted)) weight = value;
  });
  return weight;
}

bool takes_any_type(std::string_view accept) {
  bool takes_any = true;
  for_each_item(accept, [&](std::string_view name, int weight) {
    if (name != "*/*" || weight == 0) takes_any = false;
  });
  return takes_any;
}

}  // namespace baton::http
