#pragma once

// Forgiving reads of JSON that others wrote: absent, null and mistyped fields all read as empty.

#include <boost/json/value.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

using Json = boost::json::value;
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;

/// A view into a `Json`, which must outlive it.
class Field {
 public:
  Field(const Json& value) : value_(&value) {}  // NOLINT(google-explicit-constructor)

  Field operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] std::int64_t integer(std::int64_t fallback = 0) const;
  [[nodiscard]] bool is_true() const { return value_->is_bool() && value_->get_bool(); }
  [[nodiscard]] bool exists() const { return !value_->is_null(); }
  [[nodiscard]] std::map<std::string, std::string> text_map() const;
  /// The first item of an array whose `key` is `wanted`.
  [[nodiscard]] Field find(std::string_view key, std::string_view wanted) const;
  [[nodiscard]] const Json& json() const { return *value_; }

 private:
  const Json* value_;
};

std::optional<Json> parse_json(std::string_view text);
/// The same in one block of memory, which is faster. Copies of its parts keep that block and add to it, so they must
/// neither be kept for long nor go to another thread.
std::optional<Json> parse_passing_json(std::string_view text);
std::string to_json_text(const Json& value);
JsonObject json_object(const std::map<std::string, std::string>& entries);
JsonArray json_array(const std::vector<std::string>& items);
/// An array of one item, which braces would not give.
JsonArray only(Json item);

/// Adds to the array at `key`, and makes that first if need be.
void append(JsonObject& parent, std::string_view key, Json item);
/// Maps merge, null removes, and lists of named objects merge by name, mounts by path. Other lists are replaced.
void merge_overlay(Json& base, const Json& overlay);

}  // namespace muster
