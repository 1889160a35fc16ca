#include "kinds/common/job_pod.hpp"

#include <algorithm>
#include <tuple>

#include "plan/names.hpp"

namespace muster {
namespace {
using State = Member::State;

std::vector<Step> timeline_of(const kube::Pod& pod, const kube::PodContainer& main) {
  const auto since = [&](const char* type) {
    return pod.conditions[type].holds() ? pod.conditions[type].since : std::nullopt;
  };
  const std::optional<WallTime> started = main.terminated ? main.terminated->started : main.running_since;
  std::vector<Step> steps;
  for (const auto& [step, time] : {std::pair{"waiting for a node", pod.meta.created},
                                   {"setting up", since("PodScheduled")},
                                   {"pulling and creating", since("Initialized")},
                                   {"getting ready", started},
                                   {"ready", main.terminated ? started : since("Ready")}}) {
    if (!time) break;
    steps.push_back({step, *time});
  }
  return steps;
}

}  // namespace

std::string JobPod::name() const { return own_name.empty() ? replica_name(role, index) : own_name; }

bool JobPod::is_under_way() const {
  const kube::PodContainer& container = pod.container(main);
  if (!container.reported) return pod.phase == "Running" || pod.phase == "Succeeded";
  return container.running || container.has_succeeded();
}

JobPod unnumbered(const kube::Pod& pod, const std::string& role, std::string main) {
  const std::string& name = pod.meta.name;
  return {pod, role, 0, std::move(main), role + name.substr(std::min(name.rfind('-'), name.size()))};
}

int number_in(const kube::Pod& pod, const std::string& label) {
  return static_cast<int>(parse_integer(pod.meta.label(label)).value_or(0));
}

void sort_pods(std::vector<JobPod>& pods) {
  std::sort(pods.begin(), pods.end(), [&](const JobPod& a, const JobPod& b) {
    return std::tie(a.role, a.index, b.pod.meta.created) < std::tie(b.role, b.index, a.pod.meta.created);
  });
}

kube::PodState diagnose(const JobPod& pod, const CluesByUid& clues) {
  const auto own = clues.find(pod.uid());
  kube::PodState state = kube::diagnose(pod.pod, pod.main, own == clues.end() ? kube::Clues() : own->second);
  const std::optional<WallTime> since =
      pod.pod.node.empty() ? pod.pod.meta.created : pod.pod.conditions["PodScheduled"].since;
  if (state.looming && since < std::chrono::system_clock::now() - kube::remedy_patience) state.exit = state.looming;
  // A deletion ends a program with a signal. Any other status is the program's own, and must not be hidden.
  const std::optional<Exit>& exit = state.containers_exit;
  if (state.exit && state.exit->cause.code == Code::pod_terminating && exit &&
      (exit->cause.code == Code::exited ? exit->status < 128 : exit->kind == Exit::Kind::killed)) {
    state.exit = exit;
  }
  return state;
}

MemberStatus member_of(const JobPod& pod, const CluesByUid& clues) {
  const kube::PodState state = diagnose(pod, clues);
  const kube::PodContainer& main = pod.pod.container(pod.main);
  const bool comes_back = pod.pod.restart_policy != "Never" && pod.pod.phase != "Failed";
  const bool is_stuck = state.exit && state.exit->kind == Exit::Kind::unavailable;
  State now = state.ready ? State::ready : (state.running ? State::running : State::starting);
  if (state.exit) now = state.exit->ok() ? State::done : State::failed;
  if (now == State::failed && comes_back && !is_stuck && !pod.pod.meta.deleting) now = State::restarting;
  const Cause& cause = state.exit ? state.exit->cause : state.waiting;
  if (cause.code == Code::pod_terminating) now = State::stopped;
  return {.member = {.name = pod.name(),
                     .unit = pod.role,
                     .state = now,
                     .detail = sentence(cause),
                     .restarts = static_cast<int>(main.restarts),
                     .host = pod.pod.ip,
                     .node = pod.pod.node,
                     .is_replica = true,
                     .code = std::string(code_name(cause.code))},
          .knows_restarts = comes_back,
          .timeline = timeline_of(pod.pod, main),
          .pod = pod.pod.meta.name,
          .container = pod.main,
          .gpus = pod.pod.gpus_requested(),
          .stuck = is_stuck ? std::optional(state.exit->hint()) : std::nullopt,
          .exit = state.exit};
}

void add_members(JobStatus& status, const std::vector<JobPod>& pods, const CluesByUid& clues) {
  std::vector<MemberStatus>& members = status.members.emplace();
  std::int64_t gpus = 0;
  for (const JobPod& pod : pods) {
    members.push_back(member_of(pod, clues));
    gpus += pod.pod.gpus_allocated();
  }
  status.gpus_allocated = gpus;
}

}  // namespace muster
