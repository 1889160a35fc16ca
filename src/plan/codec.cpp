#include "plan/codec.hpp"

#include <boost/pfr/core.hpp>

#include "runtime/text.hpp"

namespace muster {

struct detail::ValueFields {
  template <class V>
  static auto of(V& value) {
    return std::tie(value.form_, value.literal_, value.reference_, value.parts_);
  }
};

namespace {

template <class T>
constexpr bool is_optional = requires(T& value) { value.has_value(); };
template <class T>
constexpr bool is_map = requires { typename T::mapped_type; };
template <class T>
constexpr bool is_list = requires(T& value) { value.emplace_back(); };

template <class T>
auto fields_of(T& value) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, Value>) {
    return detail::ValueFields::of(value);
  } else {
    return boost::pfr::structure_tie(value);
  }
}

template <class T>
Json encode(const T& value) {
  JsonArray items;
  if constexpr (std::is_same_v<T, std::string>) {
    return Json(base64_encode(value));  // A command need not be UTF-8.
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return static_cast<std::int64_t>(value);
  } else if constexpr (std::is_same_v<T, std::chrono::nanoseconds>) {
    return value.count();
  } else if constexpr (is_optional<T>) {
    if (value) items.push_back(encode(*value));
  } else if constexpr (is_map<T>) {
    for (const auto& [key, item] : value) {
      items.push_back(encode(key));
      items.push_back(encode(item));
    }
  } else if constexpr (is_list<T>) {
    for (const auto& item : value) items.push_back(encode(item));
  } else {
    std::apply([&](const auto&... field) { (items.push_back(encode(field)), ...); }, fields_of(value));
  }
  return items;
}

template <class T>
void decode(Field from, T& value) {
  const std::vector<Field> items = from.items();
  if constexpr (std::is_same_v<T, std::string>) {
    value = base64_decode(from.text()).value_or("");
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    value = static_cast<T>(from.integer());
  } else if constexpr (std::is_same_v<T, std::chrono::nanoseconds>) {
    value = T(from.integer());
  } else if constexpr (is_optional<T>) {
    if (!items.empty()) decode(items[0], value.emplace());
  } else if constexpr (is_map<T>) {
    for (std::size_t at = 0; at + 1 < items.size(); at += 2) {
      std::string key;
      decode(items[at], key);
      decode(items[at + 1], value[key]);
    }
  } else if constexpr (is_list<T>) {
    for (const Field item : items) decode(item, value.emplace_back());
  } else {
    std::size_t taken = 0;
    std::apply([&](auto&... field) { ((taken < items.size() ? decode(items[taken++], field) : void()), ...); },
               fields_of(value));
    if (taken < items.size()) throw Error("the session comes from a newer muster than the coordinator's image holds");
  }
}

}  // namespace

Json encode_plan(const Plan& plan) { return encode(plan); }

Plan decode_plan(const Json& encoded) {
  Plan plan;
  decode(encoded, plan);
  return plan;
}

}  // namespace muster
