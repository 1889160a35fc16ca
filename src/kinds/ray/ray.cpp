// RayJob and RayCluster: how their pods are found, and what their status means.

#include "kinds/common/standing.hpp"
#include "kinds/ray/recipe.hpp"

namespace muster {
namespace {

std::optional<JobPod> claim_for_cluster(const std::string& cluster, const kube::Pod& pod) {
  if (cluster.empty() || pod.meta.label("ray.io/cluster") != cluster) return std::nullopt;
  const std::string main = pod.container_or_first("");
  JobPod own = pod.meta.label("ray.io/node-type") == "head" ? JobPod{pod, "head", 0, main}
                                                            : unnumbered(pod, pod.meta.label("ray.io/group"), main);
  own.serves = true;
  return own;
}

bool has_submitter(Field spec) {
  const std::string mode = spec["submissionMode"].text();
  return mode.empty() || mode == "K8sJobMode";
}

std::optional<JobPod> claim_for_job(const JobObject& job, const kube::Pod& pod) {
  const Field object(job.json);
  const bool submits = has_submitter(object["spec"]) && pod.meta.label("job-name") == job.meta.name;
  if (submits && pod.meta.created >= job.meta.created) return JobPod{pod, "submitter", 0, pod.container_or_first("")};
  // A cluster that it has only selected is someone else's.
  if (!object["spec"]["rayClusterSpec"].exists()) return std::nullopt;
  return claim_for_cluster(object["status"]["rayClusterName"].text(), pod);
}

void count_cluster(JobStatus& status, Field spec) {
  if (spec.exists()) count_pods(status, spec["headGroupSpec"]["template"], 1);
  for (const Field group : spec["workerGroupSpecs"].items())
    count_pods(status, group["template"], pods_in_group(group));
}

Standing read_cluster(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field said = Field(job.json)["status"];
  Standing standing{{.began = job.meta.created, .chief = "head-0"}};
  count_cluster(standing.status, Field(job.json)["spec"]);
  if (settle_by_conditions(standing, job,
                           {{Phase::suspended, "RayClusterSuspended"}, {Phase::suspending, "RayClusterSuspending"}}))
    return standing;
  const std::int64_t needed = standing.status.replicas;
  settle_by_pods(standing, pods, needed, said["state"].text() == "ready" ? needed : 0, said.exists());
  if (const kube::Condition failure = kube::Conditions(job.json)["ReplicaFailure"]; failure.holds())
    standing.cause = reported_by_operator(failure.message);
  return standing;
}

/// Ray's message is the only place that has the program's status.
int status_in(const std::string& message) {
  constexpr std::string_view before = "failed with exit code ";
  const std::size_t at = message.find(before);
  const std::string rest = at == std::string::npos ? "" : message.substr(at + before.size(), 4);
  const std::int64_t status = parse_integer(rest.substr(0, rest.find(','))).value_or(1);
  return status > 0 && status < 256 ? static_cast<int>(status) : 1;
}

Standing read_job(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field spec = Field(job.json)["spec"];
  const Field said = Field(job.json)["status"];
  const std::string stage = said["jobDeploymentStatus"].text();
  const std::string message = said["message"].text();
  Standing standing{{.replicas = has_submitter(spec) ? 1 : 0,
                     .began = parse_time(said["startTime"].text()),
                     .chief = has_submitter(spec) ? "submitter-0" : "head-0",
                     .state = said["jobStatus"].text()}};
  JobStatus& status = standing.status;
  count_cluster(status, spec["rayClusterSpec"]);
  static const std::map<std::string, Phase> phases{
      {"Complete", Phase::succeeded},  {"Failed", Phase::failed},         {"ValidationFailed", Phase::failed},
      {"Retrying", Phase::restarting}, {"Suspending", Phase::suspending}, {"Suspended", Phase::suspended}};
  if (!phases.contains(stage)) {
    settle_by_pods(standing, pods, status.replicas, stage == "Running" ? status.replicas : 0, !stage.empty());
    return standing;
  }
  status.phase = status.state == "FAILED" && stage == "Complete" ? Phase::failed : phases.at(stage);
  // The program's last lines follow in the message.
  standing.cause =
      reported_by_operator(message.substr(0, std::min(message.find(", last available logs"), message.find('\n'))));
  if (status.phase != Phase::succeeded && status.phase != Phase::failed) return standing;
  status.ended = said["endTime"].exists() ? parse_time(said["endTime"].text()) : job.meta.created;
  standing.past_deadline = said["reason"].text().ends_with("DeadlineExceeded");
  standing.failed_status = status_in(message);
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> ray() {
  const auto claim = [](const JobObject& job, const kube::Pod& pod) { return claim_for_cluster(job.meta.name, pod); };
  return {{.name = "RayJob",
           .group_version = "ray.io/v1",
           .plural = "rayjobs",
           .type = "rayjob",
           .plan = plan_ray_job,
           .claim = claim_for_job,
           .read = read_job},
          {.name = "RayCluster",
           .group_version = "ray.io/v1",
           .plural = "rayclusters",
           .type = "raycluster",
           .plan = plan_ray_cluster,
           .claim = claim,
           .read = read_cluster}};
}

}  // namespace kinds
}  // namespace muster
