#include <fmt/core.h>

#include "kinds/mpi/launch.hpp"
#include "kinds/training/replica_specs.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

/// In v2beta1 a batch Job runs the launcher, and this is that kind's default.
constexpr int default_backoff_limit = 6;

bool is_second_version(const JobDraft& draft) { return draft.job.kind->group_version.ends_with("v2beta1"); }

MpiLayout layout_of(const JobDraft& draft, const Cursor& spec, const ReplicaSpec* workers) {
  MpiLayout layout{count_at(spec["slotsPerWorker"], 1, 1),
                   !spec["mpiImplementation"] || spec["mpiImplementation"].choice({"OpenMPI", "Intel", "MPICH"}) == 0,
                   workers == nullptr || spec["runLauncherAsWorker"].flag()};
  const std::string& name = draft.job.name;
  const std::string domain =
      is_second_version(draft) ? fmt::format(".{}.{}.svc", name, draft.place.namespace_name) : "";
  if (layout.launcher_runs_ranks) layout.hosts.push_back(name + "-launcher" + domain);
  for (int index = 0; workers != nullptr && index < workers->replicas; ++index)
    layout.hosts.push_back(draft.host_of("worker", index) + domain);
  return layout;
}

Injection injection_for(const JobDraft& draft, const std::string& role) {
  Injection injection{.env = {{"K_MPI_JOB_ROLE", role}}};
  if (is_second_version(draft))
    injection.pod.labels = {{"training.kubeflow.org/operator-name", "mpi-operator"}, {job_role_label, role}};
  return injection;
}

void add_workers(JobDraft& draft, const ReplicaSpec& spec, const MpiLayout& layout) {
  Injection injection = injection_for(draft, "worker");
  injection.pod.replica_labels[replica_index_label] =
      Reference{.kind = Reference::Kind::index, .offset = layout.launcher_runs_ranks ? 1 : 0};
  inject_into_worker(draft, injection);
  leave_out_sshd(draft, add_role(draft, spec, injection, "Never"), spec.container);
}

void add_launcher(JobDraft& draft, const ReplicaSpec& spec, const MpiLayout& layout) {
  Injection injection = injection_for(draft, "launcher");
  const std::string name = injection.pod.name = draft.job.name + "-launcher";
  if (is_second_version(draft))
    injection.pod.labels.insert({{"job-name", name}, {"batch.kubernetes.io/job-name", name}});
  inject_into_launcher(draft, layout, injection);
  RoleSpec& launcher = add_role(draft, spec, injection, "Never");
  // One Service has the pod's name, and the other the name that it has as a replica.
  launcher.expose.push_back({.type = "Headless", .unready = true});
  // The Job makes a new pod whatever the pod's own policy is.
  if (is_second_version(draft)) launcher.restart.when = Restart::When::on_failure;
  // CUDA's images ask for all of a node's GPUs, which a launcher that runs no rank must not see.
  if (!draft.place.local && !layout.launcher_runs_ranks && count_gpus(launcher.main.resources.limits) == 0)
    launcher.main.env.insert({{"NVIDIA_VISIBLE_DEVICES", ""}, {"NVIDIA_DRIVER_CAPABILITIES", ""}});
}

void recipe(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) {
  spec.allow({"mpiReplicaSpecs", "runPolicy", "slotsPerWorker", "cleanPodPolicy", "mainContainer", "mpiImplementation",
              "launcherCreationPolicy", "runLauncherAsWorker", "sshAuthMountPath"});
  const ReplicaSpec* workers = find_spec(specs, "worker");
  const MpiLayout layout = layout_of(draft, spec, workers);
  if (workers != nullptr) add_workers(draft, *workers, layout);
  add_launcher(draft, *find_spec(specs, "launcher"), layout);
  connect_launcher(draft, layout, "launcher", workers == nullptr ? "" : "worker");
  draft.result.plan.until = "launcher";
  if (is_second_version(draft)) draft.result.plan.restart_limit = default_backoff_limit;
  apply_run_policy(draft, spec["runPolicy"]);
}

}  // namespace

namespace kinds {

std::vector<Kind> mpi() {
  // Where the launcher is a worker too, the workers' labels count from 1.
  Training training{.name = "MPIJob",
                    .replicas_key = "mpiReplicaSpecs",
                    .roles = {{.name = "Launcher", .single = true, .decides = true, .required = true},
                              {.name = "Worker", .serves = true}},
                    .index_from_name = true,
                    .plan = recipe};
  const Kind first = training_kind(training);
  training.group_version = "kubeflow.org/v2beta1";
  return {first, training_kind(training)};
}

}  // namespace kinds
}  // namespace muster
