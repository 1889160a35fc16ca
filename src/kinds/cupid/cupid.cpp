// Mars on Cupid, as `muster mars --cupid` leaves it. The scheduler's ReplicationController stands for the whole
// cluster.

#include <fmt/core.h>

#include <algorithm>

#include "kinds/kind.hpp"
#include "recipes/mars/cupid.hpp"

namespace muster {
namespace {

std::optional<JobPod> claim(const JobObject&, const kube::Pod& pod) {
  const std::string type = pod.meta.label(mars::service_type_label);
  const auto is_controller = [](const kube::Owner& owner) { return owner.kind == "ReplicationController"; };
  if (type.empty() || std::none_of(pod.meta.owners.begin(), pod.meta.owners.end(), is_controller)) return std::nullopt;
  return unnumbered(pod, type.starts_with("mars") ? type.substr(4) : "coordinator", pod.container_or_first(type));
}

Standing read(const JobObject& job, const std::vector<JobPod>* pods) {
  // A controller replaces the pods that have ended, but does not delete them.
  std::vector<JobPod> live = pods == nullptr ? std::vector<JobPod>() : *pods;
  std::erase_if(live, [](const JobPod& each) { return each.pod.has_finished(); });
  const auto has = [&](const char* role) {
    return std::any_of(live.begin(), live.end(), [&](const JobPod& pod) { return pod.role == role; });
  };
  const bool running = pods == nullptr ? Field(job.json)["status"]["readyReplicas"].integer() > 0
                                       : has("scheduler") && has("worker") &&
                                             std::all_of(live.begin(), live.end(), std::mem_fn(&JobPod::is_under_way));
  return {{.via = "cupid",
           .phase = running ? Phase::running : Phase::pending,
           .replicas = std::ssize(live),
           .began = job.meta.created}};
}

}  // namespace

namespace kinds {

std::vector<Kind> cupid() {
  return {{.group_version = "v1",
           .plural = "replicationcontrollers",
           .type = "mars",
           .selector = fmt::format("{}={}", mars::service_type_label, mars::controller_name("scheduler")),
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
