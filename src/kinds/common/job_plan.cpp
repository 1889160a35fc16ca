#include "kinds/common/job_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/sources/submarine.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"

namespace muster {

std::string JobDraft::host_of(const std::string& role, int index) const {
  return host(replica_name(job.name + "-" + role, index));
}

Cursor JobDraft::cursor(const Node& node, const std::string& path) {
  return {node, job.file, result.plan.origins, path, &objections};
}

void JobDraft::note(const std::string& text) {
  if (std::count(result.notes.begin(), result.notes.end(), text) == 0) result.notes.push_back(text);
}

void refuse_if_given(const Cursor& at, const std::string& why) {
  if (!at || (at.is_scalar() ? at.text() == "false" : at.node().children.empty())) return;
  at.object("a session cannot honour this, " + why + "; remove it, or use --via operator");
}

void refuse_other_manager(const Cursor& at, const std::string& own_prefix) {
  if (!at.text_or(own_prefix).starts_with(own_prefix)) refuse_if_given(at, "since muster manages it");
}

void apply_lifetime(JobDraft& draft, const Cursor& spec) {
  Plan& plan = draft.result.plan;
  plan.suspended = spec["suspend"].flag();
  if (const Cursor at = spec["activeDeadlineSeconds"]) plan.deadline = std::chrono::seconds(count_at(at, 0, 1));
  if (const Cursor at = spec["ttlSecondsAfterFinished"]) draft.result.time_to_live.emplace(count_at(at, 0));
}

JsonObject headless_service(const std::string& name, const Labels& selector, bool publishes_unready) {
  return {{"apiVersion", "v1"},
          {"kind", "Service"},
          {"metadata", json_object({{"name", name}})},
          {"spec", JsonObject{{"clusterIP", "None"},
                              {"publishNotReadyAddresses", publishes_unready},
                              {"selector", json_object(selector)}}}};
}

int count_at(const Cursor& at, int fallback, int lowest) {
  if (!at) return fallback;
  if (at.integer() < lowest) at.object(fmt::format("it must be at least {}", lowest));
  return std::max(at.integer(), lowest);
}

int replicas_at(const Cursor& at, int fallback, int lowest) {
  const int count = count_at(at, fallback, lowest);
  if (count <= most_replicas) return count;
  at.object(fmt::format("it can be at most {}", most_replicas));
  return 1;
}

void JobDraft::add_replicas_name(std::string name, const Cursor& at) {
  host_names.insert(std::move(name));
  // The set has the names of Services too.
  if (host_names.size() > most_members + place.objects.size())
    at.fail(fmt::format("there are more replicas in all than the limit of {}", most_members));
}

JobPlan plan_job(const JobManifest& job, const JobPlace& place) {
  JobDraft draft{job, place, {.plan = {.name = job.name, .type = job.kind->type}}};
  Plan& plan = draft.result.plan;
  const Cursor root = draft.cursor(job.document, "");
  for (const JsonObject& object : place.objects) {
    if (object.at("kind") == "Service") draft.host_names.insert(kube::meta_of(Json(object)).name);
  }
  if (draft.host_names.contains(job.name)) plan.makes_own_service = false;
  try {
    job.kind->plan(draft, root["spec"]);
  } catch (const InputError& error) {
    draft.objections.emplace_back(error.what());
  }
  if (!draft.objections.empty()) throw InputError(join(draft.objections, "\n"));
  plan.labels = root["metadata"]["labels"].text_map();
  std::erase_if(plan.labels, [](const auto& entry) {
    return entry.first.starts_with("muster/") || !is_label_key(entry.first) || !is_label_value(entry.second);
  });
  // A manifest for Kueue is suspended so that Kueue can start it.
  if (queue_of(plan).system == Queue::System::kueue) plan.suspended = false;
  if (const Cursor spec = root["metadata"]["annotations"][submarine_spec_annotation])
    plan.annotations[submarine_spec_annotation] = spec.text();
  validate(plan);
  return std::move(draft.result);
}

}  // namespace muster
