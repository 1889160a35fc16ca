#include "kinds/trainjob/runtime.hpp"

#include <fmt/core.h>

#include "plan/names.hpp"

namespace muster {
namespace {

constexpr const char* step_label = "trainer.kubeflow.org/trainjob-ancestor-step";

struct Stock {
  const char* name;
  const char* policy;
  const char* image;
};

/// As of Trainer 2.3.
constexpr std::array stock_runtimes{
    Stock{"torch-distributed", "torch", "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"},
    Stock{"jax-distributed", "jax", "nvcr.io/nvidia/jax:25.10-py3"},
    Stock{"xgboost-distributed", "xgboost", "ghcr.io/kubeflow/trainer/xgboost-runtime:v2.3.0"},
    Stock{"deepspeed-distributed", "mpi", "ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.3.0"},
    Stock{"mlx-distributed", "mpi", "ghcr.io/kubeflow/trainer/mlx-runtime:v2.3.0"}};

JsonObject stock_job(const Stock& stock, const char* name, bool trains) {
  JsonObject container{{"name", node_name}, {"image", stock.image}};
  JsonObject pod;
  if (std::string_view(stock.policy) == "mpi") {
    container["securityContext"] = JsonObject{{"runAsUser", 1000}};
    pod["securityContext"] = JsonObject{{"fsGroup", 1000}};
  }
  pod["containers"] = only(container);
  JsonObject job{{"spec", JsonObject{{"template", JsonObject{{"spec", pod}}}}}};
  if (trains) job["metadata"] = JsonObject{{"labels", json_object({{step_label, "trainer"}})}};
  return {{"name", name}, {"template", job}};
}

JsonObject stock_runtime(const Stock& stock) {
  JsonObject policy;
  JsonObject set{{"replicatedJobs", only(stock_job(stock, node_name, true))}};
  if (std::string_view(stock.policy) == "mpi") {
    policy["runLauncherAsNode"] = true;
    set = {{"replicatedJobs", JsonArray{stock_job(stock, node_name, false), stock_job(stock, "launcher", true)}},
           {"successPolicy", JsonObject{{"targetReplicatedJobs", json_array({"launcher"})}}}};
  }
  return {{"mlPolicy", JsonObject{{stock.policy, policy}}}, {"template", JsonObject{{"spec", set}}}};
}

/// Those of `keys` that are given.
JsonObject fields_among(const Cursor& at, std::initializer_list<const char*> keys) {
  JsonObject fields;
  for (const char* key : keys) {
    if (at[key] && (at[key].is_scalar() || !at[key].node().children.empty())) fields[key] = to_object(at[key].node());
  }
  return fields;
}

}  // namespace

Referent runtime_named_in(const Cursor& spec) {
  const Cursor at = spec.require("runtimeRef");
  const bool is_namespaced = at["kind"] && at["kind"].choice({"ClusterTrainingRuntime", "TrainingRuntime"}) == 1;
  const std::string kind = is_namespaced ? "TrainingRuntime" : "ClusterTrainingRuntime";
  return {kind, {trainer_api, lower_case(kind) + "s"}, is_namespaced, at.require("name").text()};
}

Json runtime_of(JobDraft& draft, const Cursor& spec) {
  if (!draft.place.referent.is_null()) return Field(draft.place.referent)["spec"].json();
  const Referent wanted = runtime_named_in(spec);
  std::vector<std::string> names;
  for (const Stock& stock : stock_runtimes) {
    names.emplace_back(stock.name);
    if (wanted.is_namespaced || wanted.name != stock.name) continue;
    draft.note(fmt::format("the runtime {} is muster's own equivalent of Trainer's stock one", stock.name));
    return stock_runtime(stock);
  }
  spec["runtimeRef"]["name"].fail(fmt::format(
      "the {} {} is not in this file{}; add it to the file, or name one that muster has built in: {}", wanted.kind,
      wanted.name, draft.place.local ? "" : ", and you can read none of that name in the cluster", join(names, ", ")));
}

SetTemplate::SetTemplate(Field runtime, const Cursor& spec) : json_(runtime["template"].json()) {
  apply_patches(spec);
  spec["initializer"].allow({"dataset", "model"});
  for (const Cursor& at : spec["initializer"].entries()) {
    at.allow({"env", "secretRef", "storageUri"});
    const std::string step = at.key() + "-initializer";
    const std::string name = job_for_step(step);
    if (name.empty()) at.fail("the runtime has no Job for this");
    JsonObject fields = fields_among(at, {"env"});
    if (at["storageUri"])
      append(fields, "env", json_object({{"name", "STORAGE_URI"}, {"value", at["storageUri"].text()}}));
    if (at["secretRef"]) append(fields, "envFrom", fields_among(at, {"secretRef"}));
    patch_container(name, step, std::move(fields));
  }
  trainer_ = job_for_step("trainer");
  if (!node_container(trainer_).exists()) {
    spec["runtimeRef"].fail(fmt::format("this runtime has no Job with the label {}=trainer and a container named {}",
                                        step_label, node_name));
  }
  const Cursor own = spec["trainer"];
  JsonObject fields = fields_among(own, {"args", "command", "env", "image"});
  if (own["resourcesPerNode"]) fields["resources"] = to_object(own["resourcesPerNode"].node());
  patch_container(trainer_, node_name, std::move(fields));
}

Field SetTemplate::job(const std::string& name) const { return whole()["spec"]["replicatedJobs"].find("name", name); }

Field SetTemplate::node_container(const std::string& job_name) const {
  return job(job_name)["template"]["spec"]["template"]["spec"]["containers"].find("name", node_name);
}

void SetTemplate::patch_job(const std::string& name, JsonObject fields) {
  fields["name"] = name;
  merge_overlay(json_, JsonObject{{"spec", JsonObject{{"replicatedJobs", only(std::move(fields))}}}});
}

void SetTemplate::patch_pod(const std::string& name, const JsonObject& pod_template) {
  patch_job(name, {{"template", JsonObject{{"spec", JsonObject{{"template", pod_template}}}}}});
}

void SetTemplate::patch_container(const std::string& name, const std::string& container, JsonObject fields) {
  fields["name"] = container;
  patch_pod(name, {{"spec", JsonObject{{"containers", only(std::move(fields))}}}});
}

void SetTemplate::set_size(const std::string& name, int pods) {
  patch_job(name, {{"replicas", 1},
                   {"template", JsonObject{{"spec", JsonObject{{"parallelism", pods}, {"completions", pods}}}}}});
}

std::string SetTemplate::job_for_step(const std::string& step) const {
  for (const Field each : whole()["spec"]["replicatedJobs"].items()) {
    if (each["template"]["metadata"]["labels"][step_label].text() == step) return each["name"].text();
  }
  return "";
}

/// Each release of Trainer has had a field of its own for these.
void SetTemplate::apply_patches(const Cursor& spec) {
  const auto target = [&](const Cursor& entry) {
    const Cursor name = entry.require("name");
    if (!job(name.text()).exists()) name.fail("the runtime has no Job of this name");
    return name.text();
  };
  merge_overlay(json_, JsonObject{{"metadata", fields_among(spec, {"annotations", "labels"})}});
  for (const char* key : {"podSpecOverrides", "podTemplateOverrides"}) {
    for (const Cursor& at : spec[key].items()) {
      std::ignore = at.entries();
      JsonObject patch = to_object(at.node()).as_object();
      patch.erase("targetJobs");
      if (std::string_view(key) == "podSpecOverrides") patch = {{"spec", JsonObject(patch)}};
      for (const Cursor& entry : at.require("targetJobs").items()) patch_pod(target(entry), patch);
    }
  }
  for (const Cursor& at : spec["runtimePatches"].items()) {
    at.allow({"manager", "time", "trainingRuntimeSpec"});
    at["trainingRuntimeSpec"].allow({"template"});
    const Cursor patch = at["trainingRuntimeSpec"]["template"];
    patch.allow({"metadata", "spec"});
    for (const Cursor& entry : patch["spec"]["replicatedJobs"].items()) std::ignore = target(entry);
    merge_overlay(json_, fields_among(patch, {"metadata", "spec"}));
  }
}

}  // namespace muster
