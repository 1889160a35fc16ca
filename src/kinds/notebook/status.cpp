// A notebook, as Kubeflow's Notebook or as muster's own StatefulSet: how its pod is found, and what its status means.

#include "kinds/kind.hpp"
#include "kinds/notebook/notebook.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

Phase phase_of(const JobPod& server) {
  using State = Member::State;
  const State state = member_of(server).member.state;
  if (server.pod.meta.deleting) return Phase::pending;
  if (state == State::ready) return Phase::running;
  return state == State::failed || state == State::restarting ? Phase::failed : Phase::pending;
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  const std::string& name = job.meta.name;
  if (pod.meta.label("notebook-name") != name || pod.meta.name != replica_name(name, 0)) return std::nullopt;
  return JobPod{pod, "notebook", 0, pod.container_or_first(name)};
}

Standing read(const JobObject& object, const std::vector<JobPod>* pods) {
  const Field job(object.json);
  const kube::Meta& meta = object.meta;
  const std::string url = meta.annotation(notebook_url_annotation);
  const bool is_own = job["spec"]["selector"].exists();
  const bool stopped =
      is_own ? job["spec"]["replicas"].integer(1) == 0 : meta.annotations.contains(notebook_stopped_annotation);
  Standing standing{{.via = is_own ? "statefulset" : "operator",
                     .replicas = stopped ? 0 : 1,
                     .chief = "notebook-0",
                     .gpus_requested = stopped ? 0 : kube::read_pod(job["spec"]["template"]).gpus_requested(),
                     .owner = meta.label(notebook_owner_label),
                     .url = url.empty() ? notebook_path(meta.namespace_name, meta.name) : url}};
  JobStatus& status = standing.status;
  standing.ready = 0;
  const bool has_pod = pods != nullptr && !pods->empty();
  if (stopped) {
    status.phase = has_pod ? Phase::stopping : Phase::stopped;
  } else if (has_pod) {
    status.phase = phase_of(pods->front());
    status.began = pods->front().pod.started;
    standing.ready = status.phase == Phase::running ? 1 : 0;
  } else if (pods == nullptr && job["status"]["readyReplicas"].integer() > 0) {
    status.phase = Phase::running;
    standing.ready = 1;
  } else {
    status.phase = Phase::pending;
    standing.cause = {is_own || job["status"].exists() ? Code::no_pod_yet : Code::not_picked_up};
  }
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> notebook() {
  return {{.name = "Notebook",
           .group_version = "kubeflow.org/v1",
           .plural = "notebooks",
           .type = notebook_type,
           .claim = claim,
           .read = read},
          {.group_version = "apps/v1",
           .plural = "statefulsets",
           .type = notebook_type,
           .selector = own_notebook_selector,
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
