// JobSet: how its pods are found, and what its status means.

#include <algorithm>

#include "kinds/common/standing.hpp"
#include "kinds/jobset/set.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

void recipe(JobDraft& draft, const Cursor& spec) {
  const Labels annotations = draft.cursor(draft.job.document, "")["metadata"]["annotations"].text_map();
  plan_set(draft, spec, annotations, [](const std::string&) { return Injection(); });
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  const std::string uid = pod.meta.label(set_key("jobset-uid"));
  return uid.empty() || uid == job.meta.uid ? claim_for_set(job.meta.name, pod) : std::nullopt;
}

Standing read(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field spec = Field(job.json)["spec"];
  const Field said = Field(job.json)["status"]["replicatedJobsStatus"];
  const std::vector<std::string> targets = spec["successPolicy"]["targetReplicatedJobs"].texts();
  Standing standing{{.began = job.meta.created}};
  std::string chief;
  std::int64_t needed = 0;
  std::int64_t reported = 0;
  for (const Field each : spec["replicatedJobs"].items()) {
    const std::string name = each["name"].text();
    const Field own = each["template"]["spec"];
    const std::int64_t count = each["replicas"].integer(1);
    count_pods(standing.status, own["template"], count * pods_at_once(own));
    if (!each["dependsOn"].find("status", "Complete").exists()) needed += count * pods_at_once(own);
    reported += (said.find("name", name)["ready"].integer() + said.find("name", name)["succeeded"].integer()) *
                pods_at_once(own);
    const bool decides = targets.empty() || std::count(targets.begin(), targets.end(), name) > 0;
    const bool follows_chief = each["dependsOn"].find("name", chief)["status"].text() == "Complete";
    if (decides && (chief.empty() || follows_chief)) {
      chief = name;
      standing.status.chief = replica_name(role_of_job(name, 0, static_cast<int>(count)), 0);
    }
  }
  if (settle_by_conditions(
          standing, job, {{Phase::failed, "Failed"}, {Phase::succeeded, "Completed"}, {Phase::suspended, "Suspended"}}))
    return standing;
  settle_by_pods(standing, pods, needed, reported, said.exists());
  if (standing.status.phase == Phase::pending && Field(job.json)["status"]["restarts"].integer() > 0)
    standing.status.phase = Phase::restarting;
  return standing;
}

}  // namespace

std::optional<JobPod> claim_for_set(const std::string& set, const kube::Pod& pod, std::string_view main) {
  if (pod.meta.label(set_key("jobset-name")) != set) return std::nullopt;
  const std::string role =
      role_of_job(pod.meta.label(set_key("replicatedjob-name")), number_in(pod, set_key("job-index")),
                  number_in(pod, set_key("replicatedjob-replicas")));
  if (!pod.meta.labels.contains(completion_index_label)) return unnumbered(pod, role, pod.container_or_first(main));
  return JobPod{pod, role, number_in(pod, completion_index_label), pod.container_or_first(main)};
}

namespace kinds {

std::vector<Kind> jobset() {
  return {{.name = "JobSet",
           .group_version = "jobset.x-k8s.io/v1alpha2",
           .plural = "jobsets",
           .type = "jobset",
           .plan = recipe,
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
