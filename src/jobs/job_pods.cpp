#include "jobs/job_pods.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/manifests.hpp"
#include "kube/pod_launcher.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

constexpr std::size_t most_events = 20;

class PodAccess : public ReplicaAccess {
 public:
  PodAccess(kube::Client& client, const JobPod& pod, bool via_kubectl)
      : client_(client), container_(pod.container(pod.main)), via_kubectl_(via_kubectl) {
    name = pod.name();
    ports = parse_json(Field(pod.object)["metadata"]["annotations"][ports_annotation].text()).value_or(nullptr);
  }

  Task<Exit> run(Command command, ProcessIo io) override { return launcher_.run(std::move(command), std::move(io)); }

  Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io,
                      std::function<Task<kube::TerminalSize>()> terminal) override {
    const bool needs_end = io.input && !terminal;
    return kube::exec_over_websocket(client_, {container_, std::move(argv), needs_end, std::move(terminal)},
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
  kube::PodLauncher launcher_{client_, container_, via_kubectl_};
};

std::int64_t gpus_in(Field container) {
  // A custom resource may hold its amounts as numbers.
  const Field limits = container["resources"]["limits"];
  Labels amounts = limits.text_map();
  for (auto& [resource, amount] : amounts) {
    if (amount.empty()) amount = std::to_string(limits[resource].integer());
  }
  return count_gpus(amounts);
}

/// When each step of its start began.
JsonArray timeline_of(Field pod, const std::string& main) {
  const auto since = [&](const char* type) {
    const Field condition = pod["status"]["conditions"].find("type", type);
    return condition[condition["status"].text() == "True" ? "lastTransitionTime" : ""];
  };
  const Field state = pod["status"]["containerStatuses"].find("name", main)["state"];
  const Field started = state[state["running"].exists() ? "running" : "terminated"]["startedAt"];
  JsonArray steps;
  for (const auto& [step, time] : {std::pair{"waiting for a node", pod["metadata"]["creationTimestamp"]},
                                   {"setting up", since("PodScheduled")},
                                   {"pulling and creating", since("Initialized")},
                                   {"getting ready", started},
                                   {"ready", state["terminated"].exists() ? started : since("Ready")}}) {
    if (!time.exists()) break;
    steps.emplace_back(json_object({{"step", step}, {"time", time.text()}}));
  }
  return steps;
}

std::string time_of(Field event) {
  for (const Field time : {event["series"]["lastObservedTime"], event["lastTimestamp"], event["eventTime"]}) {
    if (time.exists()) return time.text();
  }
  return event["metadata"]["creationTimestamp"].text();
}

}  // namespace

std::string JobPod::name() const { return own_name.empty() ? replica_name(role, index) : own_name; }

kube::ContainerRef JobPod::container(std::string container_name) const {
  const Field metadata = Field(object)["metadata"];
  return {metadata["namespace"].text(), metadata["name"].text(), std::move(container_name)};
}

bool is_coordinator(const JobPod& pod) { return Field(pod.object)["metadata"]["labels"][label::coordinator].exists(); }

void sort_pods(std::vector<JobPod>& pods) {
  const auto created = [](const JobPod& pod) { return Field(pod.object)["metadata"]["creationTimestamp"].text(); };
  std::sort(pods.begin(), pods.end(), [&](const JobPod& a, const JobPod& b) {
    return std::tuple(a.role, a.index, created(b)) < std::tuple(b.role, b.index, created(a));
  });
}

JsonObject member_of(const JobPod& pod, const Warnings& warnings) {
  const Field object(pod.object);
  const auto warning = warnings.find(pod.uid());
  const kube::PodState state =
      kube::diagnose(object, pod.main, warning == warnings.end() ? kube::Warning() : warning->second);
  std::string word = state.running ? "running" : "starting";
  if (state.ready) word = "ready";
  if (state.exit) word = state.exit->ok() ? "done" : "failed";
  const bool comes_back =
      object["spec"]["restartPolicy"].text() != "Never" && object["status"]["phase"].text() != "Failed";
  if (word == "failed" && comes_back && state.exit->kind != Exit::Kind::unavailable) word = "restarting";
  JsonObject member{{"name", pod.name()},
                    {"unit", pod.role},
                    {"replica", true},
                    {"state", word},
                    {"detail", state.exit ? state.exit->reason : state.waiting},
                    {"host", state.ip},
                    {"node", state.node},
                    {"pod", object["metadata"]["name"].text()},
                    {"container", pod.main},
                    {"gpus", gpus_requested(object["spec"])},
                    {"timeline", timeline_of(object, pod.main)}};
  if (is_coordinator(pod) && member["detail"] == "") member["detail"] = "the coordinator";
  if (comes_back)
    member["restarts"] = object["status"]["containerStatuses"].find("name", pod.main)["restartCount"].integer();
  if (state.exit && state.exit->kind == Exit::Kind::unavailable) member["stuck"] = state.exit->hint;
  return member;
}

void add_members(JsonObject& status, const std::vector<JobPod>& pods, const Warnings& warnings) {
  JsonArray members;
  std::int64_t gpus = 0;
  for (const JobPod& pod : pods) {
    members.emplace_back(member_of(pod, warnings));
    gpus += gpus_allocated(pod.object);
  }
  status.emplace("members", std::move(members));
  status["gpus_allocated"] = gpus;
}

std::int64_t gpus_requested(Field spec) {
  std::int64_t running = 0;
  std::int64_t first = 0;
  for (const Field container : spec["containers"].items()) running += gpus_in(container);
  for (const Field step : spec["initContainers"].items()) first = std::max(first, gpus_in(step));
  return std::max(running, first);
}

std::int64_t gpus_allocated(Field pod) {
  const std::string phase = pod["status"]["phase"].text();
  return pod["spec"]["nodeName"].exists() && phase != "Succeeded" && phase != "Failed" ? gpus_requested(pod["spec"])
                                                                                       : 0;
}

Task<JobEvents> read_events(kube::Client& client, const std::vector<JobPod>& pods, std::string uid) {
  kube::Listing events;
  try {
    events = co_await client.list({"v1", "events", client.namespace_name()}, {});
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  Labels subjects{{std::move(uid), "job"}};
  for (const JobPod& pod : pods) subjects[pod.uid()] = pod.name();
  const auto order = [](Field event) {
    return std::pair(parse_time(time_of(event)), parse_integer(event["metadata"]["resourceVersion"].text()));
  };
  std::sort(events.items.begin(), events.items.end(),
            [&](const Json& a, const Json& b) { return order(a) < order(b); });
  JobEvents found;
  for (const Field event : events.items) {
    const auto subject = subjects.find(event["involvedObject"]["uid"].text());
    if (subject == subjects.end()) continue;
    if (event["type"].text() == "Warning") found.warnings[subject->first] = kube::read_warning(event);
    found.shown.emplace_back(json_object({{"time", time_of(event)},
                                          {"type", event["type"].text()},
                                          {"about", subject->second},
                                          {"reason", event["reason"].text()},
                                          {"message", event["message"].text()}}));
    if (found.shown.size() > most_events) found.shown.erase(found.shown.begin());
  }
  co_return found;
}

Replicas replicas_among(kube::Client& client, const std::vector<JobPod>& pods, const std::string& job,
                        const std::string& which, bool via_kubectl) {
  Replicas replicas;
  std::vector<std::string> names;
  for (const JobPod& pod : pods) {
    names.push_back(pod.name());
    if (!which.empty() && which != pod.name() && which != pod.role) continue;
    const kube::PodState state = kube::diagnose(pod.object, pod.main);
    if (!state.running && !which.empty())
      throw NotFound(fmt::format("{} does not run: {}", pod.name(), state.exit ? state.exit->reason : state.waiting));
    if (state.running && !(which.empty() && is_coordinator(pod)))
      replicas.push_back(std::make_unique<PodAccess>(client, pod, via_kubectl));
  }
  if (replicas.empty())
    throw NotFound(fmt::format("\"{}\" has no running replica or role \"{}\"; {}", job, which, suggest(which, names)));
  return replicas;
}

}  // namespace muster
