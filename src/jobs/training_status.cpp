// TFJob, PyTorchJob and MPIJob, under the labels of every generation of their operators.

#include <fmt/core.h>

#include <algorithm>

#include "jobs/standing_kind.hpp"
#include "plan/names.hpp"
#include "recipes/jobs/kinds.hpp"

namespace muster {
namespace {

const JobKind& kind_in(Field job) {
  for (const JobKind& kind : job_kinds) {
    if (!kind.replicas_key.empty() && job["spec"][kind.replicas_key].exists()) return kind;
  }
  return job_kinds.front();
}

std::string first_of(Field labels, const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if (labels[key].exists()) return labels[key].text();
  }
  return "";
}

bool is_named_by(Field labels, const std::string& family, const std::string& name) {
  if (first_of(labels, {family + "-job-name", family + "_job_name"}) == name) return true;
  // A batch Job's pods have `job-name` too.
  const bool from_kubeflow = labels["group-name"].text() == "kubeflow.org";
  const std::string maker = first_of(labels, {"training.kubeflow.org/operator-name", "controller-name"});
  return (maker.empty() || maker.starts_with(family)) && (labels["training.kubeflow.org/job-name"].text() == name ||
                                                          (from_kubeflow && labels["job-name"].text() == name));
}

Field true_condition(Field job, std::string_view type) {
  const Field condition = job["status"]["conditions"].find("type", type);
  return condition["status"].text() == "True" ? condition : condition[""];
}

void read_spec(Field job, Standing& standing) {
  const Field roles = job["spec"][kind_in(job).replicas_key];
  std::vector<std::string> present;
  for (const auto& entry : roles.text_map()) {
    const Field role = roles[entry.first];
    const std::int64_t replicas = role["replicas"].integer(1);
    standing.replicas += replicas;
    standing.gpus += replicas * gpus_requested(role["template"]["spec"]);
    if (replicas > 0) present.push_back(lower_case(entry.first));
    if (role["template"]["spec"]["priorityClassName"].exists())
      standing.more["priority"] = role["template"]["spec"]["priorityClassName"].text();
  }
  for (const char* role : {"worker", "master", "chief", "launcher"}) {
    if (std::count(present.begin(), present.end(), role) > 0) standing.chief = replica_name(role, 0);
  }
}

std::int64_t replicas_under_way(Field job, const std::vector<JobPod>* pods) {
  if (pods != nullptr) return std::count_if(pods->begin(), pods->end(), is_under_way);
  std::int64_t count = 0;
  const Field roles = job["status"]["replicaStatuses"];
  for (const auto& entry : roles.text_map())
    count += roles[entry.first]["active"].integer() + roles[entry.first]["succeeded"].integer();
  return count;
}

}  // namespace

std::optional<JobPod> claim_for_training(Field job, const Json& pod) {
  const JobKind& kind = kind_in(job);
  const std::string family(kind.type.substr(0, kind.type.rfind("job")));
  const Field metadata = Field(pod)["metadata"];
  const Field labels = metadata["labels"];
  const bool owned = metadata["ownerReferences"].find("uid", job["metadata"]["uid"].text()).exists();
  if (!owned && (has_other_owner(job, pod) || !is_named_by(labels, family, job["metadata"]["name"].text())))
    return std::nullopt;

  const std::string role =
      lower_case(first_of(labels, {"training.kubeflow.org/replica-type", "replica-type", family + "-replica-type",
                                   "mpi-job-role", "mpi_role_type", "training.kubeflow.org/job-role"}));
  const auto in_name = split_replica_name(metadata["name"].text());
  const auto index = parse_integer(
      first_of(labels, {"training.kubeflow.org/replica-index", "replica-index", family + "-replica-index"}));
  // A launcher's name may end in random digits; and where it is a worker too, the workers' labels count from 1.
  const bool by_name = kind.family == JobKind::Family::mpi || !index;
  const std::int64_t number = by_name ? (in_name && role != "launcher" ? in_name->second : 0) : *index;
  return JobPod{pod, role.empty() ? "pod" : role, static_cast<int>(number), container_or_first(pod, kind.container)};
}

Standing read_training(Field job, const std::vector<JobPod>* pods) {
  Standing standing{.began = job["status"]["startTime"].text()};
  read_spec(job, standing);
  for (const char* type : {"Failed", "Succeeded", "Suspended", "Restarting"}) {
    const Field condition = true_condition(job, type);
    if (!condition.exists()) continue;
    standing.phase = type;
    standing.reason = condition["message"].text().empty() ? condition["reason"].text() : condition["message"].text();
    if (standing.phase != "Failed" && standing.phase != "Succeeded") return standing;
    standing.past_deadline =
        condition["reason"].text() == "DeadlineExceeded" || standing.reason.ends_with("longer than specified deadline");
    for (const Field time :
         {job["metadata"]["creationTimestamp"], condition["lastTransitionTime"], job["status"]["completionTime"]}) {
      if (time.exists()) standing.ended = time.text();
    }
    return standing;
  }
  const std::int64_t under_way = replicas_under_way(job, pods);
  standing.active = true_condition(job, "Running").exists();
  const bool running = standing.active && under_way >= standing.replicas;
  standing.phase = running ? "Running" : "Pending";
  if (running) return standing;
  const auto is_restarting = [](const JobPod& pod) { return member_of(pod, {})["state"] == "restarting"; };
  if (pods != nullptr && std::any_of(pods->begin(), pods->end(), is_restarting)) standing.phase = "Restarting";
  if (job["status"]["conditions"].items().empty()) {
    standing.reason = not_picked_up;
  } else if (pods == nullptr || std::all_of(pods->begin(), pods->end(), is_under_way)) {
    if (under_way < standing.replicas)
      standing.reason = fmt::format("{} of its {} pods run", under_way, standing.replicas);
  }
  return standing;
}

}  // namespace muster
