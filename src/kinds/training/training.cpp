#include "kinds/training/training.hpp"

#include <algorithm>

#include "kinds/common/standing.hpp"
#include "kinds/training/replica_specs.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

std::string first_label(const kube::Meta& pod, const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if (pod.labels.contains(key)) return pod.label(key);
  }
  return "";
}

/// It knows the labels of every generation of the operators. `family` is a word such as `tf`.
bool is_named_by(const kube::Meta& pod, const std::string& family, const std::string& name) {
  if (first_label(pod, {family + "-job-name", family + "_job_name"}) == name) return true;
  // A batch Job's pods have `job-name` too.
  const bool from_kubeflow = pod.label("group-name") == "kubeflow.org";
  const std::string maker = first_label(pod, {"training.kubeflow.org/operator-name", "controller-name"});
  return (maker.empty() || maker.starts_with(family)) &&
         (pod.label("training.kubeflow.org/job-name") == name || (from_kubeflow && pod.label("job-name") == name));
}

std::optional<JobPod> claim(const Training& training, const JobObject& job, const kube::Pod& pod) {
  const std::string family = lower_case(training.name.substr(0, training.name.rfind("Job")));
  if (!pod.meta.is_owned_by(job.meta.uid) &&
      (has_other_owner(job, pod) || !is_named_by(pod.meta, family, job.meta.name)))
    return std::nullopt;
  const std::string role = lower_case(
      first_label(pod.meta, {"training.kubeflow.org/replica-type", "replica-type", family + "-replica-type",
                             family + "-job-role", family + "_role_type", "training.kubeflow.org/job-role"}));
  const TrainingRole* known = training.find_role(role);
  std::optional<std::int64_t> index = parse_integer(
      first_label(pod.meta, {"training.kubeflow.org/replica-index", "replica-index", family + "-replica-index"}));
  if (training.index_from_name || !index) {
    // The name of a role's only pod may end in random digits.
    const auto in_name = split_replica_name(pod.meta.name);
    index = in_name && (known == nullptr || !known->single) ? in_name->second : 0;
  }
  return JobPod{.pod = pod,
                .role = role.empty() ? "pod" : role,
                .index = static_cast<int>(*index),
                .main = pod.container_or_first(training.container),
                .serves = known != nullptr && known->serves,
                .may_finish_late = known != nullptr && known->may_finish_late};
}

void read_spec(const Training& training, Field job, JobStatus& status) {
  const Field roles = job["spec"][training.replicas_key];
  const TrainingRole* chief = nullptr;
  for (const auto& entry : roles.text_map()) {
    const Field role = roles[entry.first];
    const std::int64_t replicas = role["replicas"].integer(1);
    count_pods(status, role["template"], replicas);
    const TrainingRole* known = training.find_role(entry.first);
    if (replicas > 0 && known != nullptr && known->decides && (chief == nullptr || known < chief)) chief = known;
  }
  if (chief != nullptr) status.chief = replica_name(lower_case(chief->name), 0);
}

std::int64_t replicas_under_way(Field job) {
  std::int64_t count = 0;
  const Field roles = job["status"]["replicaStatuses"];
  for (const auto& entry : roles.text_map())
    count += roles[entry.first]["active"].integer() + roles[entry.first]["succeeded"].integer();
  return count;
}

Standing read(const Training& training, const JobObject& object, const std::vector<JobPod>* pods) {
  const Field job(object.json);
  const kube::Conditions conditions(job);
  Standing standing{{.began = parse_time(job["status"]["startTime"].text())}};
  read_spec(training, job, standing.status);
  if (settle_by_conditions(standing, object,
                           {{Phase::failed, "Failed"},
                            {Phase::succeeded, "Succeeded"},
                            {Phase::suspended, "Suspended"},
                            {Phase::restarting, "Restarting"}}))
    return standing;
  standing.status.active = conditions["Running"].holds();
  settle_by_pods(standing, pods, standing.status.replicas, replicas_under_way(job), !conditions.empty());
  return standing;
}

}  // namespace

std::vector<std::string> Training::role_names() const {
  std::vector<std::string> names;
  names.reserve(roles.size());
  for (const TrainingRole& role : roles) names.push_back(role.name);
  return names;
}

const TrainingRole* Training::find_role(const std::string& typed) const {
  const auto found = std::find_if(roles.begin(), roles.end(),
                                  [&](const TrainingRole& role) { return lower_case(role.name) == lower_case(typed); });
  return found == roles.end() ? nullptr : &*found;
}

Kind training_kind(Training training) {
  const auto shared = std::make_shared<const Training>(std::move(training));
  const std::string type = lower_case(shared->name);
  return {.name = shared->name,
          .group_version = shared->group_version,
          .plural = type + "s",
          .type = type,
          .aliases = {shared->container},
          .check = [shared](const Cursor& spec) { read_replica_specs(*shared, spec); },
          .plan = [shared](JobDraft& draft,
                           const Cursor& spec) { shared->plan(draft, spec, read_replica_specs(*shared, spec)); },
          .claim = [shared](const JobObject& job, const kube::Pod& pod) { return claim(*shared, job, pod); },
          .read = [shared](const JobObject& job, const std::vector<JobPod>* pods) { return read(*shared, job, pods); },
          .training = shared};
}

}  // namespace muster
