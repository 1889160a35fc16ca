#include "kinds/common/pod_template.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/common/expansion.hpp"
#include "kinds/common/stored_data.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

using Keys = std::vector<std::string>;

bool among(const Keys& keys, const std::string& key) { return std::count(keys.begin(), keys.end(), key) > 0; }

const Keys& container_keys_in_plan() {
  static const Keys keys{"name", "image", "imagePullPolicy", "command", "args", "env", "workingDir", "resources"};
  return keys;
}

void check_container_keys(const Cursor& at, bool local) {
  const Keys only_in_pods{"lifecycle", "volumeDevices", "restartPolicyRules"};
  Keys keys{"ports",
            "envFrom",
            "livenessProbe",
            "volumeMounts",
            "readinessProbe",
            "startupProbe",
            "securityContext",
            "terminationMessagePath",
            "terminationMessagePolicy",
            "stdin",
            "stdinOnce",
            "tty",
            "resizePolicy",
            "restartPolicy"};
  keys.insert(keys.end(), only_in_pods.begin(), only_in_pods.end());
  keys.insert(keys.end(), container_keys_in_plan().begin(), container_keys_in_plan().end());
  at.allow(keys);
  for (const std::string& key : only_in_pods) {
    if (local && at[key]) at[key].object("this needs a pod; remove it, or leave out --local");
  }
}

class TemplateReader {
 public:
  TemplateReader(JobDraft& draft, const std::string& name, const Cursor& pod, const Injection& injection)
      : draft_(draft), spec_(pod.require("spec")), injection_(injection), role_{.name = name} {
    Keys keys = injection.other_keys;
    keys.insert(keys.begin(), {"metadata", "spec"});
    pod.allow(keys);
    check_amounts(spec_);
    role_.pod = injection.pod;
    for (auto& [key, value] : pod["metadata"]["labels"].text_map()) role_.pod.labels[key] = value;
    for (auto& [key, value] : pod["metadata"]["annotations"].text_map()) role_.pod.annotations[key] = value;
    main_name_ = injection.container.empty() ? first_container(pod).require("name").text() : injection.container;
    draft.result.plan.origins["roles." + name] = pod.origin();
  }

  RoleSpec read() && {
    // 30 seconds is Kubernetes' own default.
    role_.stop.grace = std::chrono::seconds(count_at(spec_["terminationGracePeriodSeconds"], 30));
    for (const Cursor& at : spec_["initContainers"].items()) {
      const bool lasting = local() && at["restartPolicy"].text_or("") == "Always";
      Container step = container(at, "initContainers", injection_.reach == Injection::Reach::all);
      (lasting ? role_.sidecars : role_.init).push_back(std::move(step));
    }
    for (const Cursor& at : spec_.require("containers").items()) {
      const bool is_main = at.require("name").text() == main_name_;
      (is_main ? role_.main : role_.sidecars.emplace_back()) =
          container(at, "containers", is_main || injection_.reach != Injection::Reach::main);
      if (const Cursor limit = at["resources"]["limits"]["memory"]; is_main && limit)
        role_.pod.annotations.emplace(memory_setting_annotation, limit.path());
    }
    local() ? check_local_pod() : pass_on_pod();
    return std::move(role_);
  }

 private:
  [[nodiscard]] bool local() const { return draft_.place.local; }

  void check_local_pod() const {
    spec_.allow({"containers",
                 "initContainers",
                 "volumes",
                 "restartPolicy",
                 "terminationGracePeriodSeconds",
                 "affinity",
                 "nodeName",
                 "nodeSelector",
                 "tolerations",
                 "topologySpreadConstraints",
                 "schedulerName",
                 "schedulingGates",
                 "priority",
                 "priorityClassName",
                 "preemptionPolicy",
                 "imagePullSecrets",
                 "serviceAccount",
                 "serviceAccountName",
                 "automountServiceAccountToken",
                 "securityContext",
                 "runtimeClassName",
                 "os",
                 "hostNetwork",
                 "hostIPC",
                 "hostPID",
                 "hostUsers",
                 "shareProcessNamespace",
                 "dnsPolicy",
                 "dnsConfig",
                 "enableServiceLinks",
                 "hostname",
                 "subdomain",
                 "resourceClaims",
                 "resources",
                 "overhead"});
  }

  void pass_on_pod() {
    for (const Cursor& entry : spec_.entries()) {
      if (entry &&
          !among({"containers", "initContainers", "restartPolicy", "terminationGracePeriodSeconds"}, entry.key())) {
        if (entry.is_scalar() || !entry.node().children.empty()) overlay_[entry.key()] = to_object(entry.node());
      }
    }
    if (to_object(spec_["hostPID"].node()) == true) overlay_["shareProcessNamespace"] = nullptr;
    if (to_object(spec_["hostNetwork"].node()) == true && !spec_["dnsPolicy"])
      overlay_["dnsPolicy"] = "ClusterFirstWithHostNet";
    if (injection_.subdomain) {
      overlay_.erase("hostname");
      if (!injection_.subdomain->empty()) overlay_["subdomain"] = *injection_.subdomain;
    }
    if (!overlay_.empty()) role_.pod.overlay = to_json_text(overlay_);
  }

  void pass_on_container(const Cursor& at, const char* group) {
    JsonObject rest{{"name", at["name"].text()}};
    for (const Cursor& entry : at.entries()) {
      const bool empty = !entry || (!entry.is_scalar() && entry.node().children.empty());
      if (!empty && !among(container_keys_in_plan(), entry.key())) rest[entry.key()] = to_object(entry.node());
    }
    if (at["resources"]["claims"])
      rest["resources"] = JsonObject{{"claims", to_object(at["resources"]["claims"].node())}};
    if (rest.size() == 1) return;
    append(overlay_, group, std::move(rest));
  }

  /// Nothing is mounted on this machine, so a mount's path has to give way to the folder that stands in for it.
  void replace_mount(const Cursor& mount, Expansion& expansion) {
    const std::string name = mount.require("name").text();
    std::string path = mount.require("mountPath").text();
    while (path.ends_with('/')) path.pop_back();
    const std::vector<Cursor> volumes = spec_["volumes"].items();
    const auto source = std::find_if(volumes.begin(), volumes.end(),
                                     [&](const Cursor& each) { return each["name"].text_or("") == name; });
    if (source == volumes.end()) mount["name"].fail("the pod has no volume of this name");
    Volume volume{.name = name, .path = path + "/"};
    bool is_filled = false;
    if (const auto stand_in = draft_.place.stand_ins.find(name); stand_in != draft_.place.stand_ins.end()) {
      volume.local = stand_in->second;
    } else if ((*source)["hostPath"]) {
      volume.local = (*source)["hostPath"].require("path").text();
    } else if (fill_from_file(volume, *source, draft_.place)) {
      is_filled = true;
    } else if (source->entries().size() > 1 && !has_key(*source, "emptyDir")) {
      source->object(fmt::format("with --local, this volume needs a folder in its place: --stand-in {}=FOLDER", name));
    } else if (path == "/dev/shm" || path == "/tmp") {
      return;
    }
    if (volume.local == path) return;
    if (std::none_of(role_.volumes.begin(), role_.volumes.end(), [&](const Volume& each) { return each.name == name; }))
      role_.volumes.push_back(volume);
    const std::string below = mount["subPath"] ? "/" + mount["subPath"].text() : "";
    expansion.paths[path] = Value::join({Reference{.kind = Reference::Kind::volume, .name = name}, below});
    if (!below.empty() && !is_filled)
      role_.init.push_back({.name = fmt::format("make-sub-path-{}", role_.init.size()),
                            .command = {"mkdir", "-p", expansion.paths[path]}});
    draft_.note(fmt::format(
        "nothing is mounted on this machine: in commands and variables, {} becomes the folder of the volume {}", path,
        name));
  }

  static bool has_key(const Cursor& at, std::string_view key) {
    const std::vector<Node>& children = at.node().children;
    return std::any_of(children.begin(), children.end(), [&](const Node& child) { return child.key == key; });
  }

  /// These are the fields of the downward API whose values muster knows by itself.
  [[nodiscard]] std::optional<Value> field_value(const std::string& path) const {
    const PodOptions& pod = role_.pod;
    const bool is_label = path.starts_with("metadata.labels['");
    const std::vector<std::string> quoted = split(path, '\'');
    const std::string key = quoted.size() == 3 ? quoted[1] : "";
    if (const Variables& own = is_label ? pod.replica_labels : pod.replica_annotations; own.contains(key))
      return own.at(key);
    Reference index{.kind = Reference::Kind::index, .offset = pod.first_number};
    if (is_label && key.ends_with("replica-index")) return index;
    if (!local()) return std::nullopt;
    if (const Labels& shared = is_label ? pod.labels : pod.annotations; shared.contains(key)) return shared.at(key);
    if (!key.empty()) return key == pod.uid_key ? draft_.job.name : "";
    if (path == "metadata.name" && !pod.name.empty()) return pod.name;
    if (path == "metadata.name")
      return Value::join({pod.prefix.empty() ? draft_.job.name + "-" + role_.name : pod.prefix, index}, "-");
    if (path == "metadata.namespace") return draft_.place.namespace_name;
    if (path == "status.podIP" || path == "status.hostIP") return "127.0.0.1";
    if (path == "spec.nodeName") return "localhost";
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Value> value_from(const Cursor& at) const {
    if (at["fieldRef"]) return field_value(at["fieldRef"]["fieldPath"].text_or(""));
    const std::optional<std::string> text = local() ? value_in_file(at, draft_.place) : std::nullopt;
    return text ? std::optional<Value>(*text) : std::nullopt;
  }

  void read_variable(const Cursor& at, Container& to, Expansion& expansion) const {
    at.allow({"name", "value", "valueFrom"});
    const std::string name = at.require("name").text();
    const std::optional<Value> known =
        at["valueFrom"] ? value_from(at["valueFrom"]) : expansion.of(at["value"].text_or(""));
    to.env.erase(name);
    to.stored_env.erase(name);
    if (known) to.env[name] = *known;
    if (!known) to.stored_env[name] = {StoredValue::Kind::value_from, to_json_text(to_object(at["valueFrom"].node()))};
    expansion.variables[name] = known.value_or(Reference{.kind = Reference::Kind::variable, .name = name});
  }

  Container container(const Cursor& at, const char* group, bool injected) {
    check_container_keys(at, local());
    at["resources"].allow({"requests", "limits", "claims"});
    Container made{.name = at.require("name").text(),
                   .image = local() ? "" : at.require("image").text(),
                   .resources = {at["resources"]["requests"].text_map(), at["resources"]["limits"].text_map()},
                   .pull_policy = at["imagePullPolicy"].text_or("")};
    Expansion expansion{.in_pod = !local(),
                        .paths = made.name == main_name_ ? injection_.paths : Variables(),
                        .hosts = local() ? &draft_.host_names : nullptr,
                        .namespace_name = draft_.place.namespace_name};
    if (local() && at["livenessProbe"]) draft_.note("on this machine, nothing tries a container's livenessProbe");
    for (const Cursor& mount : local() ? at["volumeMounts"].items() : std::vector<Cursor>())
      replace_mount(mount, expansion);
    if (!local()) pass_on_container(at, group);

    for (const Cursor& source : local() ? at["envFrom"].items() : std::vector<Cursor>()) {
      for (const auto& [name, value] : variables_in_file(source, draft_.place)) made.env[name] = value;
    }
    for (const auto& [name, value] : injected ? injection_.default_env : Variables()) made.env[name] = value;
    expansion.variables = made.env;
    for (const auto& [name, value] : injected ? injection_.env : Variables()) expansion.variables[name] = value;
    for (const Cursor& variable : at["env"].items()) read_variable(variable, made, expansion);
    for (const auto& [name, value] : injected ? injection_.env : Variables()) {
      made.stored_env.erase(name);
      expansion.variables[name] = made.env[name] = value;
    }

    for (const Cursor& word : at["command"].items()) made.command.push_back(expansion.of(word.text()));
    std::vector<Value>& words = made.command.empty() ? made.args.emplace() : made.command;
    for (const Cursor& word : at["args"].items()) words.push_back(expansion.of(word.text()));
    if (at["workingDir"]) made.workdir = expansion.of(escape_dollars(at["workingDir"].text()));
    return made;
  }

  JobDraft& draft_;
  Cursor spec_;
  const Injection& injection_;
  RoleSpec role_;
  std::string main_name_;
  JsonObject overlay_;
};

}  // namespace

RoleSpec role_from_template(JobDraft& draft, const std::string& name, const Cursor& pod, const Injection& injection) {
  return TemplateReader(draft, name, pod, injection).read();
}

}  // namespace muster
