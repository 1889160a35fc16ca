#pragma once

// Writes plain structs as JSON, with their fields by name, and reads them back. A struct takes part through
// `MUSTER_FIELDS`, and an enum through `BOOST_DESCRIBE_ENUM`.

#include <boost/describe.hpp>
#include <boost/mp11/algorithm.hpp>
#include <boost/pfr/tuple_size.hpp>
#include <chrono>

#include "muster/error.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

/// Names all fields of a struct, in the struct's namespace. It does not compile if one is missing.
#define MUSTER_FIELDS(type, ...)                                                                              \
  BOOST_DESCRIBE_STRUCT(type, (), (__VA_ARGS__))                                                              \
  static_assert(boost::mp11::mp_size<muster::fields::Members<type>>::value == boost::pfr::tuple_size_v<type>, \
                "name every field");

namespace muster::fields {

template <class T>
using Members = boost::describe::describe_members<T, boost::describe::mod_public>;

template <class T>
concept Optional = requires(T& value) { value.has_value(); };
template <class T>
concept Map = requires { typename T::mapped_type; };
template <class T>
concept List = requires(T& value) { value.emplace_back(); };

/// A type with a form of its own specialises this, with the static functions `write` and `read`.
template <class T>
struct Own;
template <class T>
concept HasOwnForm = requires { &Own<T>::write; };

[[noreturn]] inline void refuse_unknown(std::string_view word) {
  throw Error("\"" + std::string(word) + "\" is known only to a newer muster");
}

/// A field that has its default is left out, so an older reader can take all that it does not differ in.
template <class T>
Json write(const T& value) {
  if constexpr (HasOwnForm<T>) {
    return Own<T>::write(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    // A command need not be UTF-8.
    return valid_utf8(value) == value ? Json(value) : Json(json_object({{"base64", base64_encode(value)}}));
  } else if constexpr (std::is_integral_v<T>) {
    return Json(value);
  } else if constexpr (std::is_enum_v<T>) {
    return Json(boost::describe::enum_to_string(value, ""));
  } else if constexpr (std::is_same_v<T, std::chrono::nanoseconds>) {
    return Json(value.count());
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : Json();
  } else if constexpr (List<T>) {
    JsonArray items;
    for (const auto& item : value) items.push_back(write(item));
    return items;
  } else if constexpr (Map<T>) {
    JsonObject entries;
    for (const auto& [key, item] : value) entries[valid_utf8(key)] = write(item);
    return entries;
  } else {
    static const T usual{};
    JsonObject entries;
    boost::mp11::mp_for_each<Members<T>>([&](auto field) {
      if (Json own = write(value.*field.pointer); own != write(usual.*field.pointer))
        entries[field.name] = std::move(own);
    });
    return entries;
  }
}

/// Throws `Error` for a field or a word that it does not know.
template <class T>
void read(Field from, T& value) {
  if constexpr (HasOwnForm<T>) {
    Own<T>::read(from, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = from["base64"].exists() ? base64_decode(from["base64"].text()).value_or("") : from.text();
  } else if constexpr (std::is_same_v<T, bool>) {
    value = from.is_true();
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::chrono::nanoseconds>) {
    value = T(from.integer());
  } else if constexpr (std::is_enum_v<T>) {
    if (!boost::describe::enum_from_string(from.text().c_str(), value)) refuse_unknown(from.text());
  } else if constexpr (Optional<T>) {
    if (from.exists()) read(from, value.emplace());
  } else if constexpr (List<T>) {
    for (const Field item : from.items()) read(item, value.emplace_back());
  } else if (const JsonObject* entries = from.json().if_object()) {
    for (const auto& entry : *entries) {
      if constexpr (Map<T>) {
        read(entry.value(), value[entry.key()]);
      } else {
        bool known = false;
        boost::mp11::mp_for_each<Members<T>>([&](auto field) {
          if (entry.key() == field.name) read(entry.value(), value.*field.pointer);
          known = known || entry.key() == field.name;
        });
        if (!known) refuse_unknown(entry.key());
      }
    }
  }
}

}  // namespace muster::fields
