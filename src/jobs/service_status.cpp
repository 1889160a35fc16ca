// Standing objects that never finish: notebooks, and Mars on Cupid.

#include <fmt/core.h>

#include <algorithm>

#include "jobs/standing_kind.hpp"
#include "plan/names.hpp"
#include "recipes/mars/cupid.hpp"
#include "recipes/notebooks/notebook.hpp"

namespace muster {
namespace {

bool is_leaving(const JobPod& pod) { return Field(pod.object)["metadata"]["deletionTimestamp"].exists(); }

std::string phase_of_server(const JobPod& pod) {
  JsonObject member = member_of(pod, {});
  if (is_leaving(pod)) return "Pending";
  if (member["state"] == "ready") return "Running";
  return member["state"] == "failed" || member["state"] == "restarting" ? "Failed" : "Pending";
}

}  // namespace

std::optional<JobPod> claim_for_notebook(Field job, const Json& pod) {
  const std::string name = job["metadata"]["name"].text();
  const Field metadata = Field(pod)["metadata"];
  if (metadata["labels"]["notebook-name"].text() != name || metadata["name"].text() != replica_name(name, 0))
    return std::nullopt;
  return JobPod{pod, "notebook", 0, container_or_first(pod, name)};
}

Standing read_notebook(Field job, const std::vector<JobPod>* pods) {
  const Field metadata = job["metadata"];
  const Field url = metadata["annotations"][notebook_url_annotation];
  const bool is_own = job["spec"]["selector"].exists();
  const bool stopped =
      is_own ? job["spec"]["replicas"].integer(1) == 0 : metadata["annotations"][notebook_stopped_annotation].exists();
  Standing standing{
      .replicas = stopped ? 0 : 1,
      .gpus = stopped ? 0 : gpus_requested(job["spec"]["template"]["spec"]),
      .chief = "notebook-0",
      .more = {
          {"owner", metadata["labels"][notebook_owner_label].text()},
          {"via", is_own ? "statefulset" : "operator"},
          {"url", url.exists() ? url.text() : notebook_path(metadata["namespace"].text(), metadata["name"].text())}}};
  const bool has_pod = pods != nullptr && !pods->empty();
  if (stopped) {
    standing.phase = has_pod ? "Stopping" : "Stopped";
  } else if (has_pod) {
    standing.phase = phase_of_server(pods->front());
    standing.began = Field(pods->front().object)["status"]["startTime"].text();
    standing.more["ready"] = standing.phase == "Running" ? 1 : 0;
  } else {
    standing.phase = pods == nullptr && job["status"]["readyReplicas"].integer() > 0 ? "Running" : "Pending";
    if (standing.phase == "Pending") standing.reason = is_own || job["status"].exists() ? no_pod_yet : not_picked_up;
  }
  return standing;
}

std::optional<JobPod> claim_for_cupid(Field, const Json& pod) {
  const Field metadata = Field(pod)["metadata"];
  const std::string type = metadata["labels"][mars::service_type_label].text();
  if (type.empty() || !metadata["ownerReferences"].find("kind", "ReplicationController").exists()) return std::nullopt;
  // These pods have no numbers, so the random end of the name stands in.
  const std::string name = metadata["name"].text();
  const std::string role = type.starts_with("mars") ? type.substr(4) : "coordinator";
  return JobPod{pod, role, 0, container_or_first(pod, type),
                role + name.substr(std::min(name.rfind('-'), name.size()))};
}

Standing read_cupid(Field job, const std::vector<JobPod>* pods) {
  // A controller replaces the pods that have ended, and leaves them lying.
  std::vector<JobPod> live = pods == nullptr ? std::vector<JobPod>() : *pods;
  std::erase_if(live, [](const JobPod& pod) {
    const std::string phase = Field(pod.object)["status"]["phase"].text();
    return phase == "Succeeded" || phase == "Failed";
  });
  const auto has = [&](const char* role) {
    return std::any_of(live.begin(), live.end(), [&](const JobPod& pod) { return pod.role == role; });
  };
  const bool running = pods == nullptr
                           ? job["status"]["readyReplicas"].integer() > 0
                           : has("scheduler") && has("worker") && std::all_of(live.begin(), live.end(), is_under_way);
  return {.phase = running ? "Running" : "Pending",
          .began = job["metadata"]["creationTimestamp"].text(),
          .replicas = std::ssize(live),
          .more = {{"via", "cupid"}}};
}

}  // namespace muster
