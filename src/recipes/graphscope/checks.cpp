#include "recipes/graphscope/checks.hpp"

#include <fmt/format.h>

#include <set>

#include "muster/error.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster::graphscope {

void refuse_setting(const std::string& key, const std::string& message) { throw InputError(key + ": " + message); }

std::string checked_id(const std::string& key, const std::string& id) {
  if (id.empty()) refuse_setting(key, "this is required");
  if (!is_dns_label(id))
    refuse_setting(key, fmt::format("\"{}\" must be lower-case letters, digits and inner dashes", id));
  return id;
}

int verbosity_of(const std::string& key, const std::string& level, Era era) {
  const std::map<std::string, std::pair<int, int>> by_era{
      {"notset", {1, 100}}, {"debug", {10, 10}},  {"info", {1, 1}},  {"warning", {1, 0}},
      {"error", {1, 0}},    {"critical", {1, 0}}, {"silent", {1, 0}}};
  const auto found = by_era.find(lower_case(level));
  if (found == by_era.end())
    refuse_setting(key, fmt::format("unknown level \"{}\"; try debug, info, warning or error", level));
  return era == Era::v0_13 ? found->second.first : found->second.second;
}

std::vector<std::string> etcd_urls_of(const std::string& key, const std::string& addresses) {
  std::vector<std::string> urls;
  for (const std::string& item : split(addresses, ',')) {
    const std::string address(trim(item));
    if (address.empty()) continue;
    urls.push_back(contains(address, "://") ? address : "http://" + address);
    const auto port = parse_integer(address.substr(address.rfind(':') + 1));
    if (!port || !contains(address, ":") || contains(address, ";"))
      refuse_setting(key, fmt::format("\"{}\" is not host:port", address));
  }
  return urls;
}

void require_this_machine(const std::string& key, const std::vector<std::string>& hosts) {
  for (const std::string& host : hosts) {
    if (host == "localhost" || host == "127.0.0.1") continue;
    refuse_setting(
        key, fmt::format("muster runs on this machine or on Kubernetes, and cannot start anything on \"{}\"", host));
  }
}

void read_volumes(const std::string& key, const std::string& json, Settings& settings) {
  const std::set<std::string> own_names{"vineyard-ipc-volume", "vineyard-ipc-socket", "host-shm", "dataset",
                                        "muster-workspace"};
  std::set<std::string> paths{"/tmp/vineyard_workspace", "/dev/shm", "/muster", settings.dataset_path};
  const std::optional<Json> parsed = parse_json(json);
  if (parsed && parsed->is_null()) return;
  if (!parsed || !parsed->is_object()) refuse_setting(key, "expected a JSON object of volumes by name");
  for (const auto& entry : parsed->get_object()) {
    const std::string name(entry.key());
    const std::string place = (key + ".").append(name);
    const Field volume(entry.value());
    if (settings.local) refuse_setting(place, "volumes cannot be mounted on this machine");
    if (!is_dns_label(name) || own_names.contains(name))
      refuse_setting(place, "the name is not a DNS label, or is taken by a built-in volume");
    const Field given = volume["mounts"];
    const std::vector<Field> mounts = given.json().is_object() ? std::vector{given} : given.items();
    if (volume["type"].text().empty() || !volume["field"].json().is_object() || mounts.empty())
      refuse_setting(place, "a volume needs type, field and mounts");
    settings.volumes.emplace_back(JsonObject{{"name", name}, {volume["type"].text(), volume["field"].json()}});
    for (const Field mount : mounts) {
      const std::string path = mount["mountPath"].text();
      if (!path.starts_with('/') || !paths.insert(path).second)
        refuse_setting(place, fmt::format("the mountPath \"{}\" is not absolute, or is taken", path));
      settings.mounts.emplace_back(mount.json()).as_object()["name"] = name;
    }
  }
}

}  // namespace muster::graphscope
