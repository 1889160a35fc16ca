#include "jobs/notebooks/environments.hpp"

#include <fmt/core.h>

#include "plan/names.hpp"

namespace muster {
namespace {

constexpr const char* environment_label = "muster/environment";
constexpr int environment_version = 1;

kube::Collection config_maps(const kube::Client& client) { return {"v1", "configmaps", client.namespace_name()}; }
std::string object_name(const std::string& name) { return "muster-environment-" + name; }

StoredEnvironment environment_in(Field object) {
  const std::string place = "the ConfigMap " + kube::meta_of(object).name;
  if (parse_integer(object["data"]["version"].text()) > environment_version) {
    throw Error(fmt::format("{} has version {}, which needs a newer muster", place, object["data"]["version"].text()));
  }
  return read_environment_file(parse_document(object["data"]["spec"].text(), place), place);
}

Task<Json> find_object(kube::Client& client, std::string name) {
  const Json found = is_dns_label(name)
                         ? (co_await client.find(config_maps(client).path(object_name(name)))).value_or(nullptr)
                         : Json();
  if (!kube::meta_of(found).labels.contains(environment_label)) {
    throw NotFound(
        fmt::format("there is no environment named \"{}\" in the namespace {}; `muster environment create` stores one",
                    name, client.namespace_name()));
  }
  co_return found;
}

}  // namespace

JsonObject environment_object(const StoredEnvironment& environment) {
  check_storable(environment);
  return {{"apiVersion", "v1"},
          {"kind", "ConfigMap"},
          {"metadata", JsonObject{{"name", object_name(environment.name)},
                                  {"labels", json_object({{environment_label, environment.name}})}}},
          {"data", json_object({{"version", std::to_string(environment_version)},
                                {"spec", to_json_text(to_json(environment))}})}};
}

Task<> store_environment(kube::Client& client, StoredEnvironment environment, bool replace) {
  JsonObject object = environment_object(environment);
  try {
    co_await client.create(config_maps(client), object);
    co_return;
  } catch (const kube::ApiError& error) {
    if (error.reason != "AlreadyExists") throw;
    if (!replace)
      throw InputError(fmt::format("the environment \"{}\" exists already; --update replaces it", environment.name));
  }
  const Json current = co_await find_object(client, environment.name);
  object["metadata"].as_object()["resourceVersion"] = kube::meta_of(current).resource_version;
  co_await client.patch(config_maps(client).path(object_name(environment.name)), object);
}

Task<std::vector<StoredEnvironment>> list_environments(kube::Client& client) {
  std::vector<StoredEnvironment> all;
  for (const Json& object : (co_await client.list(config_maps(client), {{"labelSelector", environment_label}})).items)
    all.push_back(environment_in(object));
  co_return all;
}

Task<StoredEnvironment> get_environment(kube::Client& client, std::string name) {
  co_return environment_in(co_await find_object(client, std::move(name)));
}

Task<> remove_environment(kube::Client& client, std::string name) {
  const Json found = co_await find_object(client, name);
  co_await client.remove(config_maps(client).path(object_name(name)), {.uid = kube::meta_of(found).uid});
}

Task<std::optional<StoredEnvironment>> environment_for(kube::Client* client, std::string name) {
  if (name.empty()) co_return std::nullopt;
  if (client == nullptr)
    throw InputError(fmt::format(
        "the environment \"{}\" is stored in a cluster, and there is none to ask; give its dockerImage in the spec",
        name));
  try {
    co_return co_await get_environment(*client, std::move(name));
  } catch (const NotFound& error) {
    throw InputError(error.what());
  }
}

}  // namespace muster
