#include "runtime/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "runtime/text.hpp"

namespace muster {
namespace {

const Json& absent() {
  static const Json null;
  return null;
}

std::optional<Json> parse_into(std::string_view text, boost::json::storage_ptr memory) {
  boost::json::parse_options options;
  options.max_depth = 256;  // Custom resources and managedFields nest past the default.
  options.allow_invalid_utf8 = true;
  boost::json::error_code error;
  Json value = boost::json::parse(text, error, std::move(memory), options);
  if (error) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(value));
}

}  // namespace

Field Field::operator[](std::string_view key) const {
  const Json* child = value_->is_object() ? value_->get_object().if_contains(key) : nullptr;
  return child == nullptr ? absent() : *child;
}

std::vector<Field> Field::items() const {
  if (!value_->is_array()) return {};
  return {value_->get_array().begin(), value_->get_array().end()};
}

std::string Field::text() const { return value_->is_string() ? std::string(value_->get_string()) : ""; }

std::vector<std::string> Field::texts() const {
  std::vector<std::string> found;
  for (const Field item : items()) found.push_back(item.text());
  return found;
}

std::int64_t Field::integer(std::int64_t fallback) const { return value_->is_int64() ? value_->get_int64() : fallback; }

std::map<std::string, std::string> Field::text_map() const {
  std::map<std::string, std::string> entries;
  if (!value_->is_object()) return entries;
  for (const auto& entry : value_->get_object()) entries.emplace(entry.key(), Field(entry.value()).text());
  return entries;
}

Field Field::find(std::string_view key, std::string_view wanted) const {
  for (const Field item : items()) {
    if (item[key].text() == wanted) return item;
  }
  return absent();
}

std::optional<Json> parse_json(std::string_view text) { return parse_into(text, {}); }

std::optional<Json> parse_passing_json(std::string_view text) {
  return parse_into(text, boost::json::make_shared_resource<boost::json::monotonic_resource>(4 * text.size()));
}

std::string to_json_text(const Json& value) {
  std::string text = valid_utf8(boost::json::serialize(value));
  // JSON lets the control characters from U+0080 to U+009F stand as they are, but some terminals obey them.
  for (std::size_t at = text.find('\xC2'); at != std::string::npos; at = text.find('\xC2', at + 1)) {
    const auto code = static_cast<unsigned char>(text[at + 1]);
    if (code < 0xA0) text.replace(at, 2, fmt::format("\\u{:04x}", code));
  }
  return text;
}

JsonObject json_object(const std::map<std::string, std::string>& entries) {
  JsonObject object;
  for (const auto& [key, value] : entries) object[key] = value;
  return object;
}

void merge_overlay(Json& base, const Json& overlay) {
  const auto named = [](const Json& list) {
    return list.is_array() && !list.get_array().empty() && Field(list.get_array()[0])["name"].exists();
  };
  if (base.is_object() && overlay.is_object()) {
    for (const auto& entry : overlay.get_object()) {
      merge_overlay(base.get_object()[entry.key()], entry.value());
      if (entry.value().is_null()) base.get_object().erase(entry.key());
    }
  } else if (named(base) && named(overlay)) {
    JsonArray& items = base.get_array();
    for (const Json& item : overlay.get_array()) {
      auto* const same = std::find_if(items.begin(), items.end(), [&](const Json& other) {
        const char* key = Field(item)["mountPath"].exists() ? "mountPath" : "name";
        return Field(other)[key].text() == Field(item)[key].text();
      });
      merge_overlay(same == items.end() ? items.emplace_back(nullptr) : *same, item);
    }
  } else {
    base = overlay;
  }
}

JsonArray only(Json item) {
  JsonArray list;
  list.push_back(std::move(item));
  return list;
}

void append(JsonObject& parent, std::string_view key, Json item) {
  Json& list = parent[key];
  (list.is_array() ? list.get_array() : list.emplace_array()).push_back(std::move(item));
}

JsonArray json_array(const std::vector<std::string>& items) {
  JsonArray array;
  for (const std::string& item : items) array.emplace_back(item);
  return array;
}

}  // namespace muster
