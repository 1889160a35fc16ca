#include "kube/pod.hpp"

#include <algorithm>

#include "plan/quantity.hpp"

namespace muster::kube {
namespace {

std::int64_t gpus_in(Field limits) {
  // A custom resource may hold its amounts as numbers.
  Labels amounts = limits.text_map();
  for (auto& [resource, amount] : amounts) {
    if (amount.empty()) amount = std::to_string(limits[resource].integer());
  }
  return count_gpus(amounts);
}

PodContainer read_spec(Field spec, bool is_init) {
  const std::vector<Field> command = spec["command"].items();
  return {.name = spec["name"].text(),
          .image = spec["image"].text(),
          .program = command.empty() ? "" : command.front().text(),
          .memory_limit = spec["resources"]["limits"]["memory"].text(),
          .gpus = gpus_in(spec["resources"]["limits"]),
          .is_init = is_init,
          .is_lasting = spec["restartPolicy"].text() == "Always",
          .can_be_killed_by_probe = spec["livenessProbe"].exists() ||
                                    (spec["startupProbe"].exists() &&
                                     spec["startupProbe"]["failureThreshold"].integer() < endless_probe_failures)};
}

std::optional<Termination> read_termination(Field state) {
  const Field end = state["terminated"];
  if (!end.exists()) return std::nullopt;
  return Termination{static_cast<int>(end["exitCode"].integer()),
                     end["reason"].text(),
                     end["message"].text(),
                     !end["containerID"].text().empty() && end["reason"].text() != "StartError",
                     parse_time(end["startedAt"].text()),
                     parse_time(end["finishedAt"].text())};
}

void read_status(Field status, PodContainer& container) {
  const Field state = status["state"];
  container.reported = true;
  container.waiting = state["waiting"].exists();
  container.waiting_reason = state["waiting"]["reason"].text();
  container.waiting_message = state["waiting"]["message"].text();
  container.running = state["running"].exists();
  container.running_since = parse_time(state["running"]["startedAt"].text());
  container.ready = status["ready"].is_true();
  container.terminated = read_termination(state);
  container.previous = read_termination(status["lastState"]);
  container.restarts = status["restartCount"].integer();
}

void read_containers(Field specs, Field statuses, bool is_init, std::vector<PodContainer>& all) {
  for (const Field spec : specs.items()) all.push_back(read_spec(spec, is_init));
  for (const Field status : statuses.items()) {
    const std::string name = status["name"].text();
    const auto found =
        std::find_if(all.begin(), all.end(), [&](const PodContainer& each) { return each.name == name; });
    read_status(status, found != all.end() ? *found : all.emplace_back(PodContainer{.name = name, .is_init = is_init}));
  }
}

}  // namespace

const PodContainer& Pod::container(std::string_view name) const {
  static const PodContainer absent;
  const auto found =
      std::find_if(containers.begin(), containers.end(), [&](const PodContainer& each) { return each.name == name; });
  return found == containers.end() ? absent : *found;
}

std::string Pod::container_or_first(std::string_view wanted) const {
  const auto first =
      std::find_if(containers.begin(), containers.end(), [](const PodContainer& each) { return !each.is_init; });
  const bool has_it = !container(wanted).name.empty() && !container(wanted).is_init;
  return has_it || first == containers.end() ? std::string(wanted) : first->name;
}

std::int64_t Pod::gpus_requested() const {
  std::int64_t together = 0;
  std::int64_t largest_step = 0;
  for (const PodContainer& each : containers) {
    if (each.is_init) largest_step = std::max(largest_step, each.gpus);
    if (!each.is_init) together += each.gpus;
  }
  return std::max(together, largest_step);
}

Pod read_pod(Field pod) {
  const Field spec = pod["spec"];
  const Field status = pod["status"];
  Pod read{.meta = meta_of(pod),
           .node = spec["nodeName"].text(),
           .restart_policy = spec["restartPolicy"].text(),
           .shares_processes = spec["shareProcessNamespace"].is_true(),
           .has_readiness_gates = spec["readinessGates"].exists(),
           .is_gated = spec["schedulingGates"].find("name", "kueue.x-k8s.io/admission").exists(),
           .phase = status["phase"].text(),
           .reason = status["reason"].text(),
           .message = status["message"].text(),
           .ip = status["podIP"].text(),
           .node_ip = status["hostIP"].text(),
           .started = parse_time(status["startTime"].text()),
           .conditions = Conditions(pod)};
  read_containers(spec["initContainers"], status["initContainerStatuses"], true, read.containers);
  read_containers(spec["containers"], status["containerStatuses"], false, read.containers);
  return read;
}

}  // namespace muster::kube
