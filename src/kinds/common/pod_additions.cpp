// What recipes read from a template, or add to a role once it has been read. pod_template.hpp declares these.

#include <fmt/core.h>

#include "kinds/common/pod_template.hpp"
#include "plan/remote_shell.hpp"

namespace muster {

Cursor first_container(const Cursor& pod) {
  const Cursor all = pod.require("spec").require("containers");
  if (all.items().empty()) all.fail("there must be a container");
  return all.items().front();
}

std::vector<std::string> words_of(const Cursor& container) {
  std::vector<std::string> words = container["command"].texts();
  for (std::string& word : container["args"].texts()) words.push_back(std::move(word));
  return words;
}

Ports named_ports(const Cursor& container) {
  Ports ports;
  for (const Cursor& port : container["ports"].items()) {
    if (port["name"]) ports[port["name"].text()] = port.require("containerPort").integer();
  }
  return ports;
}

void add_to_pod(RoleSpec& role, const JsonObject& fields) {
  Json overlay = parse_json(role.pod.overlay).value_or(JsonObject());
  merge_overlay(overlay, fields);
  role.pod.overlay = to_json_text(overlay);
}

void mount_files(RoleSpec& role, const std::string& folder, const Labels& texts) {
  const std::string name = "muster-files" + replace_all(folder, "/", "-");
  JsonArray items;
  for (const auto& [file, text] : texts) {
    const std::string annotation = "files.muster/" + file;
    role.pod.annotations[annotation] = text;
    items.emplace_back(annotation_file(file, annotation));
  }
  const JsonObject container{{"name", role.main.name},
                             {"volumeMounts", only(json_object({{"name", name}, {"mountPath", folder}}))}};
  add_to_pod(role, {{"containers", only(container)},
                    {"volumes", only(JsonObject{{"name", name}, {"downwardAPI", JsonObject{{"items", items}}}})}});
}

void place_exclusively(RoleSpec& role, const std::string& key, const std::string& topology) {
  const auto rule = [&](const char* relation) {
    return JsonObject{{"key", key}, {"operator", relation}, {"values", json_array({role.pod.labels.at(key)})}};
  };
  const JsonArray others{JsonObject{{"key", key}, {"operator", "Exists"}}, rule("NotIn")};
  Json overlay = parse_json(role.pod.overlay).value_or(JsonObject());
  for (const auto& [side, rules] : {std::pair{"podAffinity", only(rule("In"))}, {"podAntiAffinity", others}}) {
    merge_overlay(overlay, JsonObject{{"affinity", JsonObject{{side, JsonObject()}}}});
    append(overlay.at("affinity").at(side).as_object(), "requiredDuringSchedulingIgnoredDuringExecution",
           JsonObject{{"labelSelector", JsonObject{{"matchExpressions", rules}}},
                      {"namespaceSelector", JsonObject()},
                      {"topologyKey", topology}});
  }
  role.pod.overlay = to_json_text(overlay);
}

void heed_readiness(JobDraft& draft, RoleSpec& role, const Cursor& container) {
  const Cursor probe = container["readinessProbe"];
  if (!draft.place.local || !probe) return;
  Probe& ready = role.ready.emplace(Probe{.kind = Probe::Kind::exec});
  for (const std::string& word : probe["exec"]["command"].texts()) ready.command.emplace_back(word);
  for (const char* sort : {"tcpSocket", "httpGet", "grpc"}) {
    if (!probe[sort]) continue;
    const Ports ports = named_ports(container);
    const Cursor port = probe[sort].require("port");
    const int number = ports.contains(port.text()) ? ports.at(port.text()) : port.integer();
    ready.command = {"bash", "-c", fmt::format(": </dev/tcp/127.0.0.1/{}", number)};
    draft.note("on this machine, a readinessProbe with a port passes once something listens there");
  }
}

}  // namespace muster
