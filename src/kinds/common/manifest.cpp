#include "kinds/common/manifest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "kinds/registry.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

const Kind& read_kind(const Cursor& root) {
  const std::string name = root.require("kind").text();
  const std::string version = root.require("apiVersion").text();
  std::vector<std::string> versions;
  for (const Kind& kind : all_kinds()) {
    if (kind.name != name || !kind.plan) continue;
    if (kind.group_version == version) return kind;
    versions.push_back(kind.group_version);
  }
  const bool is_built_in =
      version == "v1" || version.starts_with("apps/") || version.starts_with("networking.") || name == "CronJob";
  if (versions.empty() && is_built_in)
    root["kind"].fail(fmt::format("muster neither runs nor creates the kind \"{}\"; apply it with kubectl", name));
  if (versions.empty()) root["kind"].fail(fmt::format("unknown kind \"{}\"; {}", name, suggest(name, kind_names())));
  root["apiVersion"].fail(fmt::format("a {} is {}, not {}", name, join(versions, " or "), version));
}

bool holds_only_text(const std::string& key) {
  static const std::set<std::string> keys{"value",
                                          "values",
                                          "name",
                                          "command",
                                          "args",
                                          "arguments",
                                          "labels",
                                          "annotations",
                                          "matchLabels",
                                          "nodeSelector",
                                          "sparkConf",
                                          "hadoopConf",
                                          "envVars",
                                          "sparkVersion",
                                          "pythonVersion",
                                          "nprocPerNode",
                                          "rdzvId",
                                          "namespace",
                                          "coreLimit",
                                          "coreRequest",
                                          "memory",
                                          "memoryOverhead",
                                          "memoryOverheadFactor",
                                          "rayStartParams",
                                          "rayVersion",
                                          "jobId",
                                          "entrypoint",
                                          "succeededIndexes",
                                          "selector",
                                          "data",
                                          "stringData",
                                          "binaryData"};
  return keys.contains(key);
}

/// People put quotes around these too, and templates do.
bool holds_a_number(const std::string& key) {
  static const std::set<std::string> keys{"backoffLimit",
                                          "backoffLimitPerIndex",
                                          "completions",
                                          "containerPort",
                                          "cores",
                                          "defaultMode",
                                          "failureThreshold",
                                          "fsGroup",
                                          "hostPort",
                                          "instances",
                                          "jobIndex",
                                          "maxFailedIndexes",
                                          "maxReplicas",
                                          "maxRestarts",
                                          "minAvailable",
                                          "minReplicas",
                                          "nodePort",
                                          "numNodes",
                                          "numOfHosts",
                                          "numProcPerNode",
                                          "parallelism",
                                          "podIndex",
                                          "port",
                                          "rdzvPort",
                                          "replicas",
                                          "runAsGroup",
                                          "runAsUser",
                                          "size",
                                          "slotsPerWorker",
                                          "succeededCount",
                                          "successThreshold",
                                          "targetPort",
                                          "ttlSecondsAfterFinished"};
  return keys.contains(key) || key.ends_with("Seconds");
}

/// kubectl reads YAML 1.1, where `0400` is a number and `yes` is true.
Json scalar_as_kubectl(const Node& node) {
  const bool is_quoted_number = node.quoted && holds_a_number(node.key) && parse_integer(node.text);
  if (is_quoted_number) return scalar_as_kubectl({.kind = node.kind, .text = node.text});
  const std::string word = node.quoted ? "" : lower_case(node.text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  if (word.size() < 2 || word[0] != '0') return to_json(node);
  std::int64_t number = 0;
  const char* const last = word.data() + word.size();
  const auto [end, error] =
      std::from_chars(word.data() + (word[1] == 'o' || word[1] == 'x' ? 2 : 1), last, number, word[1] == 'x' ? 16 : 8);
  return error == std::errc() && end == last ? Json(number) : to_json(node);
}

Json convert(const Node& node, bool as_text) {
  if (node.kind == Node::Kind::scalar && as_text) return Json(node.text);
  if (node.kind == Node::Kind::list) {
    JsonArray items;
    for (const Node& child : node.children) items.push_back(convert(child, as_text));
    return items;
  }
  if (node.kind != Node::Kind::map) return scalar_as_kubectl(node);
  JsonObject entries;
  for (const Node& child : node.children) {
    const bool is_text =
        as_text || (holds_only_text(child.key) && !(node.key == "onExitCodes" && child.key == "values"));
    if (!child.is_null()) entries[child.key] = convert(child, is_text);
  }
  return entries;
}

}  // namespace

JobManifest read_manifest(Node document, const std::string& file, const std::string& name) {
  JobManifest job{.document = std::move(document), .file = file};
  Labels origins;
  const Cursor root(job.document, job.file, origins);
  job.kind = &read_kind(root);
  root.allow({"apiVersion", "kind", "metadata", "spec", "status"});
  const Cursor metadata = root["metadata"];
  job.name = name;
  if (name.empty() && metadata["generateName"] && !metadata["name"])
    job.name = metadata["generateName"].text() + random_token(5);
  if (job.name.empty()) job.name = metadata.require("name").text();
  if (!is_dns_label(job.name) || job.name[0] < 'a') {
    metadata["name"].fail(fmt::format(
        "\"{}\" is not a valid name: use up to 63 lower-case letters, digits and dashes, starting with a letter",
        job.name));
  }
  job.namespace_name = metadata["namespace"].text_or("");
  if (!job.namespace_name.empty() && !is_dns_label(job.namespace_name))
    metadata["namespace"].fail("this is not a namespace's name");
  const Cursor spec = root.require("spec");
  if (job.kind->check) job.kind->check(spec);
  return job;
}

JsonObject pod_template(JsonObject spec, const std::string& memory_setting) {
  return {{"metadata", JsonObject{{"annotations", json_object({{memory_setting_annotation, memory_setting}})}}},
          {"spec", std::move(spec)}};
}

void check_amounts(const Cursor& pod) {
  for (const char* group : {"initContainers", "containers"}) {
    for (const Cursor& container : pod[group].items()) {
      for (const char* bound : {"requests", "limits"}) {
        for (const Cursor& amount : container["resources"][bound].entries()) {
          if (const std::string problem = quantity_problem(amount.key(), amount.text_or("0")); !problem.empty())
            amount.object(problem);
        }
      }
    }
  }
}

Json to_object(const Node& node) { return convert(node, holds_only_text(node.key)); }

JsonObject object_for(const Node& document, const std::string& name, const std::string& namespace_name) {
  JsonObject metadata{{"name", name}};
  if (!namespace_name.empty()) metadata["namespace"] = namespace_name;
  for (const char* key : {"labels", "annotations", "ownerReferences"}) {
    if (!document["metadata"][key].is_null()) metadata[key] = to_object(document["metadata"][key]);
  }
  if (Json* annotations = metadata.if_contains("annotations"); annotations != nullptr && annotations->is_object()) {
    annotations->get_object().erase("kubectl.kubernetes.io/last-applied-configuration");
  }
  JsonObject object{
      {"apiVersion", document["apiVersion"].text}, {"kind", document["kind"].text}, {"metadata", metadata}};
  for (const Node& part : document.children) {
    if (!part.is_null() && part.key != "status") object.emplace(part.key, to_object(part));
  }
  return object;
}

}  // namespace muster
