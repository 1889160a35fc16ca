#include "kinds/common/stored_data.hpp"

#include <fmt/core.h>

#include "plan/names.hpp"

namespace muster {
namespace {

/// An optional one that is not there is empty.
std::optional<Labels> data_of(const JobPlace& place, bool is_secret, const Cursor& reference, const char* name_key) {
  const Cursor name = reference.require(name_key);
  for (const JsonObject& each : place.objects) {
    const Json json = each;
    const Field object(json);
    if (object["kind"].text() != (is_secret ? "Secret" : "ConfigMap") ||
        object["metadata"]["name"].text() != name.text())
      continue;
    Labels data = object[is_secret ? "stringData" : "data"].text_map();
    for (const auto& [key, encoded] : object[is_secret ? "data" : "binaryData"].text_map()) {
      const std::optional<std::string> bytes = base64_decode(encoded);
      if (!bytes) name.fail("the value of its key " + key + " is not base64");
      data.emplace(key, *bytes);
    }
    return data;
  }
  return reference["optional"].flag() ? std::optional(Labels()) : std::nullopt;
}

void refuse_key(const Cursor& key, const Labels& data) {
  std::vector<std::string> keys;
  for (const auto& entry : data) keys.push_back(entry.first);
  key.object(fmt::format("the object in this file has no key \"{}\"; {}", key.text(), suggest(key.text(), keys)));
}

}  // namespace

bool fill_from_file(Volume& volume, const Cursor& source, const JobPlace& place) {
  const bool is_secret = static_cast<bool>(source["secret"]);
  const Cursor reference = source[is_secret ? "secret" : "configMap"];
  if (!reference) return false;
  const std::optional<Labels> data = data_of(place, is_secret, reference, is_secret ? "secretName" : "name");
  if (!data) return false;
  const auto mode_at = [](const Cursor& at, int fallback) {
    return static_cast<int>(Field(to_object(at.node())).integer(fallback)) & 0777;
  };
  volume.mode = mode_at(reference["defaultMode"], volume.mode);
  if (reference["items"].items().empty()) volume.files = *data;
  for (const Cursor& item : reference["items"].items()) {
    volume.mode |= mode_at(item["mode"], 0);
    if (const auto found = data->find(item.require("key").text()); found != data->end()) {
      volume.files[item.require("path").text()] = found->second;
    } else if (!reference["optional"].flag()) {
      refuse_key(item["key"], *data);
    }
  }
  return true;
}

std::optional<std::string> value_in_file(const Cursor& value_from, const JobPlace& place) {
  const bool is_secret = static_cast<bool>(value_from["secretKeyRef"]);
  const Cursor reference = value_from[is_secret ? "secretKeyRef" : "configMapKeyRef"];
  if (!reference) return std::nullopt;
  const std::optional<Labels> data = data_of(place, is_secret, reference, "name");
  if (!data) return std::nullopt;
  const Cursor key = reference.require("key");
  if (data->contains(key.text())) return data->at(key.text());
  if (!reference["optional"].flag()) refuse_key(key, *data);
  return "";
}

Labels variables_in_file(const Cursor& source, const JobPlace& place) {
  const bool is_secret = static_cast<bool>(source["secretRef"]);
  const Cursor reference = source.require(is_secret ? "secretRef" : "configMapRef");
  const std::optional<Labels> data = data_of(place, is_secret, reference, "name");
  if (!data) reference.object("with --local, this object must be in the job's file");
  Labels variables;
  for (const auto& [key, value] : data.value_or(Labels())) variables[source["prefix"].text_or("") + key] = value;
  return variables;
}

}  // namespace muster
