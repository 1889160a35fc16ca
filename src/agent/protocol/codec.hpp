#pragma once

// Writes a plain struct as bytes, field by field, and reads it back. A later version may add fields at the end of a
// message, though not to the structs within it: a reader skips those that it does not know, and leaves those that are
// missing at their defaults.

#include <boost/endian/conversion.hpp>
#include <boost/pfr/core.hpp>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "muster/error.hpp"

namespace muster::agent {

template <class T>
void put(std::string& out, const T& value) {
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
    out.push_back(static_cast<char>(value));
  } else if constexpr (std::is_integral_v<T>) {
    const T little = boost::endian::native_to_little(value);
    out.append(reinterpret_cast<const char*>(&little), sizeof(little));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    put(out, static_cast<std::uint32_t>(value.size()));
    out += value;
  } else if constexpr (requires { value.size(); }) {
    put(out, static_cast<std::uint32_t>(value.size()));
    for (const auto& item : value) put(out, item);
  } else if constexpr (requires { value.second; }) {
    put(out, value.first);
    put(out, value.second);
  } else {
    boost::pfr::for_each_field(value, [&](const auto& field) { put(out, field); });
  }
}

/// Takes values from the front of some bytes. It throws `Error` if they end too soon.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }

  std::string_view bytes(std::size_t size) {
    if (size > rest_.size()) throw Error("a message is malformed");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  /// A `std::string_view` refers to the bytes that are being read.
  template <class T>
  void read(T& value) {
    if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(next<std::uint8_t>());
    } else if constexpr (std::is_integral_v<T>) {
      bytes(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
      value = boost::endian::little_to_native(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = bytes(next<std::uint32_t>());
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto count = next<std::uint32_t>(); count > 0; --count) read(value[next<typename T::key_type>()]);
    } else if constexpr (requires { value.emplace_back(); }) {
      for (auto count = next<std::uint32_t>(); count > 0; --count) read(value.emplace_back());
    } else {
      boost::pfr::for_each_field(value, [&](auto& field) { this->read(field); });
    }
  }

 private:
  std::string_view rest_;
};

template <class Message>
std::string encode(const Message& message) {
  std::string bytes;
  put(bytes, message);
  return bytes;
}

template <class Message>
Message decode(std::string_view bytes) {
  Message message{};
  Reader reader(bytes);
  boost::pfr::for_each_field(message, [&](auto& field) {
    if (!reader.at_end()) reader.read(field);
  });
  return message;
}

}  // namespace muster::agent
