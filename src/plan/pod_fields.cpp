#include "plan/pod_fields.hpp"

#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

JsonObject volume_source(const Volume& volume) {
  JsonObject scratch;
  switch (volume.kind) {
    case Volume::Kind::host_path: return {{"hostPath", json_object({{"path", volume.source}})}};
    case Volume::Kind::claim: return {{"persistentVolumeClaim", json_object({{"claimName", volume.source}})}};
    case Volume::Kind::config_map: return {{"configMap", json_object({{"name", volume.source}})}};
    case Volume::Kind::secret: return {{"secret", json_object({{"secretName", volume.source}})}};
    case Volume::Kind::memory: scratch["medium"] = "Memory"; break;
    case Volume::Kind::scratch: break;
  }
  if (!volume.size.empty()) scratch["sizeLimit"] = volume.size;
  return {{"emptyDir", scratch}};
}

}  // namespace

JsonObject pod_volume(const Volume& volume) {
  JsonObject made = volume_source(volume);
  made["name"] = volume.name;
  return made;
}

JsonObject volume_mount(const Volume& volume) {
  JsonObject mount{{"name", volume.name}, {"mountPath", volume.path}};
  if (volume.read_only) mount["readOnly"] = true;
  return mount;
}

std::string escape_dollars(std::string_view text) { return replace_all(text, "$", "$$"); }

JsonArray env_list(const Labels& variables) {
  JsonArray list;
  for (const auto& [name, value] : variables) list.emplace_back(json_object({{"name", name}, {"value", value}}));
  return list;
}

JsonObject avoid_nodes(const std::vector<std::string>& nodes) {
  JsonArray rules;  // A field rule takes one value, and the rules of a term must all hold.
  for (const std::string& node : nodes) {
    rules.emplace_back(JsonObject{{"key", "metadata.name"}, {"operator", "NotIn"}, {"values", json_array({node})}});
  }
  JsonArray terms;
  terms.emplace_back(JsonObject{{"matchFields", rules}});
  return {{"nodeAffinity",
           JsonObject{{"requiredDuringSchedulingIgnoredDuringExecution", JsonObject{{"nodeSelectorTerms", terms}}}}}};
}

std::string topology_key(const std::string& domain) {
  if (domain == "node") return "kubernetes.io/hostname";
  if (domain == "rack" || domain == "zone") return "topology.kubernetes.io/" + domain;
  return contains(domain, "/") && is_label_key(domain) ? domain : "";
}

bool domains_conflict(const std::string& together, const std::string& spread) {
  if (together.empty() || spread.empty()) return false;
  const std::string key = topology_key(together);
  return key == topology_key(spread) || key == topology_key("node") ||
         (key == topology_key("rack") && topology_key(spread) == topology_key("zone"));
}

JsonObject placement(const std::string& together, const std::string& spread, const Labels& peers) {
  const JsonObject selector{{"matchLabels", json_object(peers)}};
  JsonObject spec;
  if (!together.empty()) {
    const JsonObject term{{"labelSelector", selector}, {"topologyKey", topology_key(together)}};
    spec["affinity"] =
        JsonObject{{"podAffinity", JsonObject{{"requiredDuringSchedulingIgnoredDuringExecution", only(term)}}}};
  }
  if (!spread.empty()) {
    spec["topologySpreadConstraints"] = only(JsonObject{{"labelSelector", selector},
                                                        {"topologyKey", topology_key(spread)},
                                                        {"maxSkew", 1},
                                                        {"nodeTaintsPolicy", "Honor"},
                                                        {"whenUnsatisfiable", "DoNotSchedule"}});
  }
  return spec;
}

JsonObject pre_stop_hook(const std::vector<std::string>& command) {
  return {{"preStop", JsonObject{{"exec", JsonObject{{"command", json_array(command)}}}}}};
}

}  // namespace muster
