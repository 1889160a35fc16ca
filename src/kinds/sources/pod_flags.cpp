#include "kinds/sources/pod_flags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/names.hpp"
#include "plan/pod_fields.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

[[noreturn]] void refuse_flag(const char* flag, std::string_view form, const std::string& typed) {
  throw InputError(fmt::format("{} takes {}, not \"{}\"", flag, form, printable(typed)));
}

std::string object_name(const char* flag, const std::string& typed) {
  const std::vector<std::string> steps = split(typed, '.');
  if (steps.empty() || !std::all_of(steps.begin(), steps.end(), is_dns_label))
    refuse_flag(flag, "a name of lower-case letters, digits, dashes and dots", typed);
  return typed;
}

JsonObject toleration_from(const std::string& typed) {
  std::vector<std::string> parts = split(typed, ':');
  const std::size_t count = parts.size();
  parts.resize(3);
  const std::size_t equals = parts[0].find('=');
  const std::string key = parts[0].substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : parts[0].substr(equals + 1);
  const bool has_effect = parts[1] == "NoSchedule" || parts[1] == "PreferNoSchedule" || parts[1] == "NoExecute";
  const std::int64_t seconds = parse_integer(parts[2]).value_or(-1);
  if (count > 3 || !is_label_key(key) || !is_label_value(value) || (count > 1 && !has_effect) ||
      (count > 2 && (seconds < 0 || parts[1] != "NoExecute"))) {
    refuse_flag("--toleration", "KEY or KEY=VALUE, and then :NoSchedule or :NoExecute[:SECONDS] if you like", typed);
  }
  JsonObject toleration{{"key", key}, {"operator", equals == std::string::npos ? "Exists" : "Equal"}};
  if (!value.empty()) toleration["value"] = value;
  if (count > 1) toleration["effect"] = parts[1];
  if (count > 2) toleration["tolerationSeconds"] = seconds;
  return toleration;
}

void add_secret(JsonObject& spec, const std::string& typed) {
  JsonObject& container = spec["containers"].as_array().at(0).as_object();
  const std::size_t colon = typed.find(':');
  const std::string name = object_name("--secret", typed.substr(0, colon));
  if (colon == std::string::npos)
    return append(container, "envFrom", JsonObject{{"secretRef", json_object({{"name", name}})}});
  const Volume volume{.name = fmt::format("secret-{}", Field(spec["volumes"]).items().size()),
                      .kind = Volume::Kind::secret,
                      .source = name,
                      .path = typed.substr(colon + 1),
                      .read_only = true};
  if (!volume.path.starts_with('/')) refuse_flag("--secret", "NAME or NAME:/PATH", typed);
  append(spec, "volumes", pod_volume(volume));
  append(container, "volumeMounts", volume_mount(volume));
}

}  // namespace

Labels labels_from(const char* flag, const std::vector<std::string>& entries, bool takes_any_value) {
  Labels labels;
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    const std::string key = entry.substr(0, equals);
    if (equals == std::string::npos) refuse_flag(flag, "KEY=VALUE", entry);
    if (!is_label_key(key) || !(takes_any_value || is_label_value(entry.substr(equals + 1))))
      refuse_flag(flag, "KEY=VALUE in the letters that Kubernetes allows there", entry);
    if (key.starts_with("muster/")) refuse_flag(flag, "a key of your own", entry);
    labels[key] = entry.substr(equals + 1);
  }
  return labels;
}

void apply_pod_flags(Json& pod_template, const PodFlags& flags, const Labels& peers) {
  for (const auto& [flag, domain] : {std::pair{"--together", flags.together}, {"--spread", flags.spread}}) {
    if (!domain.empty() && topology_key(domain).empty())
      throw InputError(fmt::format("{}: {}", flag, what_a_domain_is));
  }
  if (domains_conflict(flags.together, flags.spread))
    throw InputError(fmt::format("--together {}: {}", flags.together, why_domains_conflict));
  merge_overlay(pod_template.at("spec"), placement(flags.together, flags.spread, peers));
  JsonObject& spec = pod_template.at("spec").as_object();
  if (!flags.node_selector.empty())
    spec["nodeSelector"] = json_object(labels_from("--node-selector", flags.node_selector));
  if (!flags.service_account.empty())
    spec["serviceAccountName"] = object_name("--service-account", flags.service_account);
  if (!flags.priority_class.empty()) spec["priorityClassName"] = object_name("--priority-class", flags.priority_class);
  for (const std::string& typed : flags.tolerations) append(spec, "tolerations", toleration_from(typed));
  for (const std::string& name : flags.pull_secrets)
    append(spec, "imagePullSecrets", json_object({{"name", object_name("--pull-secret", name)}}));
  for (const std::string& typed : flags.secrets) add_secret(spec, typed);
  // Kueue's labels belong on the job alone, from where a session passes them on.
  for (const auto& [key, entries] : {std::pair{"labels", without_queue_labels(labels_from("--label", flags.labels))},
                                     {"annotations", labels_from("--annotation", flags.annotations, true)}}) {
    if (!entries.empty())
      merge_overlay(pod_template, JsonObject{{"metadata", JsonObject{{key, json_object(entries)}}}});
  }
}

}  // namespace muster
