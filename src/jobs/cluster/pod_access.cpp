#include "jobs/cluster/pod_access.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/manifests.hpp"
#include "jobs/detached/layout.hpp"
#include "kube/agent_exec.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

constexpr std::size_t most_events = 20;

class PodAccess : public ReplicaAccess {
 public:
  PodAccess(kube::Client& client, const JobPod& pod, bool via_kubectl)
      : client_(client),
        container_(container_of(pod, pod.main)),
        via_kubectl_(via_kubectl),
        address_(pod.pod.ip),
        agent_{.container = container_, .path = agent_path, .arguments = {"serve"}, .via_kubectl = via_kubectl} {
    const std::string presence = pod.pod.meta.annotation(agent_annotation);
    if (presence == "resident") agent_.arguments = {"connect", agent_socket(pod.main)};
    if (presence.empty()) agent_.path.clear();
    if (pod.pod.meta.annotations.contains(detached::control_annotation)) agent_.path = detached::agent_file;
    agent_.pushes = agent_.path.empty();
    name = pod.name();
    ports = ports_in(parse_json(pod.pod.meta.annotation(ports_annotation)).value_or(nullptr));
  }

  Task<> visit(std::function<Task<>(std::shared_ptr<AgentClient>)> work) override {
    const auto connect = [this](Talk talk) { return kube::exec_agent(client_, agent_, std::move(talk)); };
    return muster::visit(connect, [this, work = std::move(work)](std::shared_ptr<AgentClient> agent) {
      agent->address = address_;
      return work(std::move(agent));
    });
  }

  Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io,
                      std::function<Task<kube::TerminalSize>()> terminal) override {
    const bool needs_end = io.input && !terminal;
    return kube::exec_over_websocket(client_,
                                     {.container = container_,
                                      .argv = std::move(argv),
                                      .needs_end_of_input = needs_end,
                                      .terminal = std::move(terminal)},
                                     std::move(io));
  }

  Task<std::unique_ptr<ByteStream>> connect(std::string port) override {
    co_return co_await kube::forward_port(client_, container_, port_number(port));
  }

  [[nodiscard]] std::optional<Command> stand_in(std::vector<std::string> argv, bool input,
                                                bool terminal) const override {
    if (!via_kubectl_ || !(input || terminal)) return std::nullopt;
    return kube::kubectl_exec(client_.config(), container_, argv, input, terminal);
  }

 private:
  kube::Client& client_;
  kube::ContainerRef container_;
  bool via_kubectl_;
  std::string address_;
  kube::AgentExec agent_;
};

/// The oldest comes first.
Task<std::vector<kube::ObjectEvent>> list_events(kube::Client& client) {
  std::vector<kube::ObjectEvent> events;
  try {
    for (const Json& event : (co_await client.list({"v1", "events", client.namespace_name()}, {})).items)
      events.push_back(kube::read_event(event));
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  std::sort(events.begin(), events.end(), [](const kube::ObjectEvent& a, const kube::ObjectEvent& b) {
    return std::tie(a.time, a.version) < std::tie(b.time, b.version);
  });
  co_return events;
}

}  // namespace

kube::ContainerRef container_of(const JobPod& pod, std::string container) {
  return {pod.pod.meta.namespace_name, pod.pod.meta.name, std::move(container)};
}

bool is_coordinator(const JobPod& pod) { return pod.pod.meta.labels.contains(label::coordinator); }

Replicas replicas_among(kube::Client& client, const std::vector<JobPod>& pods, const std::string& job,
                        const std::string& which, bool via_kubectl) {
  Replicas replicas;
  std::vector<std::string> names;
  for (const JobPod& pod : pods) {
    names.push_back(pod.name());
    if (!which.empty() && which != pod.name() && which != pod.role) continue;
    const bool runs = pod.pod.container(pod.main).running;
    if (!runs && !which.empty()) throw NotFound(pod.name() + " does not run: " + member_of(pod).member.detail);
    if (runs && !(which.empty() && is_coordinator(pod)))
      replicas.push_back(std::make_unique<PodAccess>(client, pod, via_kubectl));
  }
  if (replicas.empty() && which.empty()) throw NotFound(fmt::format("\"{}\" has no running replica", job));
  if (replicas.empty())
    throw NotFound(fmt::format("\"{}\" has no running replica or role \"{}\"; {}", job, which, suggest(which, names)));
  return replicas;
}

Task<JobEvents> read_events(kube::Client& client, const std::vector<JobPod>& pods, std::string uid) {
  Labels subjects{{std::move(uid), "job"}};
  for (const JobPod& pod : pods) subjects[pod.uid()] = pod.name();
  JobEvents found;
  for (const kube::ObjectEvent& event : co_await list_events(client)) {
    if (!subjects.contains(event.uid)) continue;
    found.clues[event.uid].add(event);
    found.shown.push_back({event.time, event.type, subjects.at(event.uid), event.reason, event.message});
    if (found.shown.size() > most_events) found.shown.erase(found.shown.begin());
  }
  co_return found;
}

Task<std::vector<ClusterEvent>> recall_events(kube::Client& client, JobStatus job) {
  Labels subjects{{job.name, "job"}};
  for (const MemberStatus& each : job.all_members())
    subjects[each.pod.empty() ? job.name + "-" + each.member.name : each.pod] = each.member.name;
  const WallTime from = std::chrono::floor<std::chrono::seconds>(job.started.value_or(WallTime()));
  std::vector<ClusterEvent> found;
  for (const kube::ObjectEvent& event : co_await list_events(client)) {
    if (subjects.contains(event.name) && event.time >= from && event.time <= job.ended.value_or(event.time))
      found.push_back({event.time, event.type, subjects.at(event.name), event.reason, event.message});
  }
  co_return found;
}

}  // namespace muster
