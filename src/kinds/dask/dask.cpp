// DaskCluster, and DaskJob, which is a cluster with one more pod that runs the program.

#include <fmt/core.h>

#include <algorithm>

#include "kinds/common/pod_template.hpp"
#include "kinds/common/standing.hpp"

namespace muster {
namespace {

constexpr const char* cluster_label = "dask.org/cluster-name";
constexpr const char* component_label = "dask.org/component";
constexpr int scheduler_port = 8786;
constexpr int dashboard_port = 8787;

std::string service_of(const JobDraft& draft) { return draft.job.name + "-scheduler"; }

Injection injection_for(const JobDraft& draft, const char* component, std::vector<std::string> other_keys) {
  return {.reach = Injection::Reach::sidecars,
          .pod = {.labels = {{cluster_label, draft.job.name},
                             {component_label, component},
                             {"sidecar.istio.io/inject", "false"}}},
          .other_keys = std::move(other_keys)};
}

/// On this machine the scheduler gets free ports, if muster can tell it those.
bool takes_ports(const std::vector<std::string>& words) {
  const auto is_pair = [](const std::string& first, const std::string& second) {
    return first.ends_with("dask") && second == "scheduler";
  };
  const auto names_a_port = [](const std::string& word) {
    return word.starts_with("--port") || word.starts_with("--host");
  };
  const bool is_dask = std::adjacent_find(words.begin(), words.end(), is_pair) != words.end() ||
                       (!words.empty() && words.front().ends_with("dask-scheduler"));
  return is_dask && std::none_of(words.begin(), words.end(), names_a_port);
}

/// The entrypoint of Dask's images runs its arguments, so manifests give their commands as `args`.
RoleSpec dask_role(JobDraft& draft, const std::string& name, const Cursor& pod, const Injection& injection) {
  RoleSpec role = role_from_template(draft, name, pod, injection);
  if (draft.place.local && role.main.args && !role.main.args->empty())
    role.main.command = *std::exchange(role.main.args, std::nullopt);
  role.restart = {.when = Restart::When::always, .limit = endless_restarts, .in_place = true};
  return role;
}

/// Gives the scheduler's address.
Value add_scheduler(JobDraft& draft, const Cursor& at) {
  const Injection injection = injection_for(draft, "scheduler", {"service"});
  RoleSpec& role = draft.result.plan.roles.emplace_back(dask_role(draft, "scheduler", at, injection));
  const Cursor container = first_container(at);
  if (!draft.place.local) {
    role.ports = named_ports(container);
    draft.result.objects.push_back(
        {{"apiVersion", "v1"},
         {"kind", "Service"},
         {"metadata",
          JsonObject{{"name", service_of(draft)},
                     {"labels", json_object({{cluster_label, draft.job.name}, {component_label, "scheduler"}})}}},
         {"spec", to_object(at.require("service").node())}});
    return fmt::format("tcp://{}.{}.svc.cluster.local:{}", service_of(draft), draft.place.namespace_name,
                       scheduler_port);
  }
  if (!takes_ports(words_of(container))) return fmt::format("tcp://127.0.0.1:{}", scheduler_port);
  role.ports = {{"tcp-comm", scheduler_port}, {"http-dashboard", dashboard_port}};
  const auto address = [](const char* port) {
    return Value::join({"127.0.0.1:", Reference{Reference::Kind::port, "scheduler", 0, port}});
  };
  role.main.command.insert(role.main.command.end(),
                           {"--host", address("tcp-comm"), "--dashboard-address", address("http-dashboard")});
  return Value::join({"tcp://", address("tcp-comm")});
}

Value plan_cluster(JobDraft& draft, const Cursor& spec) {
  spec.allow({"idleTimeout", "scheduler", "worker"});
  if (count_at(spec["idleTimeout"], 0) > 0)
    refuse_if_given(spec["idleTimeout"], "since it does not ask the scheduler for that");
  draft.host_names.insert(service_of(draft));
  Value address = add_scheduler(draft, spec.require("scheduler"));
  const Cursor workers = spec.require("worker");
  const std::string group = draft.job.name + "-default";
  Injection injection = injection_for(draft, "worker", {"replicas"});
  injection.pod.labels["dask.org/workergroup-name"] = group;
  injection.pod.prefix = group + "-worker";
  injection.default_env = {
      {"DASK_SCHEDULER_ADDRESS", address},
      {"DASK_WORKER_NAME", Value::join({injection.pod.prefix, Reference{Reference::Kind::index}}, "-")}};
  RoleSpec role = dask_role(draft, "worker", workers, injection);
  role.replicas = replicas_at(workers["replicas"], 1);
  if (role.replicas > 0) draft.result.plan.roles.push_back(std::move(role));
  return address;
}

void plan_dask_job(JobDraft& draft, const Cursor& spec) {
  spec.allow({"cluster", "job"});
  spec.require("cluster").allow({"spec"});
  Injection injection = injection_for(draft, "job-runner", {});
  injection.default_env = {{"DASK_SCHEDULER_ADDRESS", plan_cluster(draft, spec["cluster"].require("spec"))}};
  injection.pod.name = draft.job.name + "-runner";
  RoleSpec runner = dask_role(draft, "runner", spec.require("job"), injection);
  // The choices are in the order of `Restart::When`.
  const Cursor policy = spec["job"]["spec"]["restartPolicy"];
  runner.restart.when = static_cast<Restart::When>(policy ? policy.choice({"Never", "OnFailure", "Always"}) : 1);
  draft.result.plan.roles.push_back(std::move(runner));
  draft.result.plan.until = "runner";
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  if (pod.meta.label(cluster_label) != job.meta.name) return std::nullopt;
  const std::string component = pod.meta.label(component_label);
  if (component == "job-runner") return JobPod{pod, "runner", 0, pod.container_or_first("")};
  JobPod own{.pod = pod, .role = component, .main = pod.container_or_first(""), .serves = true};
  if (component != "scheduler") own.own_name = unnumbered(pod, component, own.main).own_name;
  return own;
}

Standing standing_of(const JobObject& job, Field cluster, const char* chief) {
  Standing standing{{.began = job.meta.created, .chief = chief}};
  count_pods(standing.status, cluster["scheduler"], 1);
  count_pods(standing.status, cluster["worker"], cluster["worker"]["replicas"].integer(1));
  return standing;
}

Standing read_cluster(const JobObject& job, const std::vector<JobPod>* pods) {
  Standing standing = standing_of(job, Field(job.json)["spec"], "scheduler-0");
  const std::string phase = Field(job.json)["status"]["phase"].text();
  const std::int64_t needed = standing.status.replicas;
  settle_by_pods(standing, pods, needed, phase == "Running" ? needed : 0, !phase.empty());
  if (phase == "Error") standing.cause = reported_by_operator("the operator could not make the cluster");
  return standing;
}

Standing read_job(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field said = Field(job.json)["status"];
  const std::string state = said["jobStatus"].text();
  Standing standing = standing_of(job, Field(job.json)["spec"]["cluster"]["spec"], "runner-0");
  JobStatus& status = standing.status;
  count_pods(status, Field(job.json)["spec"]["job"], 1);
  if (state == "Successful" || state == "Failed") {
    status.phase = state == "Failed" ? Phase::failed : Phase::succeeded;
    status.ended = said["endTime"].exists() ? parse_time(said["endTime"].text()) : job.meta.created;
  } else {
    settle_by_pods(standing, pods, status.replicas, state == "Running" ? status.replicas : 0, !state.empty());
  }
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> dask() {
  const char* api = "kubernetes.dask.org/v1";
  return {{.name = "DaskJob",
           .group_version = api,
           .plural = "daskjobs",
           .type = "daskjob",
           .plan = plan_dask_job,
           .claim = claim,
           .read = read_job},
          {.name = "DaskCluster",
           .group_version = api,
           .plural = "daskclusters",
           .type = "daskcluster",
           .plan = plan_cluster,
           .claim = claim,
           .read = read_cluster}};
}

}  // namespace kinds
}  // namespace muster
