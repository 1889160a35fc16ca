#include "kube/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "runtime/text.hpp"

namespace muster::kube {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  const std::string lower = lower_case(text);
  return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) { return contains(lower, phrase); });
}

Exit unavailable(std::string reason, std::string hint) {
  return Exit::without_status(Exit::Kind::unavailable, std::move(reason), std::move(hint));
}

Exit disrupted(std::string reason) {
  return Exit::without_status(Exit::Kind::disrupted, std::move(reason),
                              "with `restart: on-failure`, muster replaces such a replica");
}

Exit failed_to_start(Field spec, const std::string& message) {
  const std::vector<Field> command = spec["command"].items();
  const std::string program = command.empty() ? "" : command[0].text();
  const bool missing =
      mentions(message, {"executable file not found", "no such file or directory"}) && contains(message, "exec");
  if (missing && program == "sh") {
    return {Exit::Kind::unavailable, 127,
            fmt::format("could not start: the image {} has no shell (sh)", spec["image"].text()),
            "idle replicas, tasks and files need sh; use an image that has it, or give the role a command"};
  }
  if (missing) return Exit::not_run(program, ENOENT);
  if (contains(message, "exec") && mentions(message, {"permission denied", "is a directory"}))
    return Exit::not_run(program, EACCES);
  return Exit::without_status(Exit::Kind::unknown, "could not start: " + message);
}

Exit exit_of(Field spec, Field terminated) {
  const std::string reason = terminated["reason"].text();
  const int code = static_cast<int>(terminated["exitCode"].integer());
  if (reason == "StartError" || reason == "ContainerCannotRun")
    return failed_to_start(spec, terminated["message"].text());
  if (reason == "ContainerStatusUnknown") return disrupted("was lost: its node no longer knows the container");
  if (reason == "OOMKilled" && code != 0) {
    const std::string limit = spec["resources"]["limits"]["memory"].text();
    return {Exit::Kind::killed, code,
            "ran out of memory (OOMKilled) " +
                (limit.empty() ? "on its node; it has no limit" : "at its limit of " + limit),
            "raise resources.memory, or make the program use less"};
  }
  const std::string message = terminated["message"].text();
  if (code == 127 && message.starts_with(not_found_message))
    return Exit::not_run(message.substr(not_found_message.size()), ENOENT);
  return Exit::exited(code);
}

/// Sets `state.exit` if the container can never start, and otherwise `state.waiting`.
void explain_waiting(Field spec, Field status, PodState& state) {
  const std::string reason = status["state"]["waiting"]["reason"].text();
  const std::string message = status["state"]["waiting"]["message"].text();
  const std::string image = spec["image"].text();
  if (mentions(reason, {"image", "registry", "signature"})) {
    // Before 1.32 the back-off's message leaves out the cause, which was judged when it came.
    const bool passing =
        (reason == "ImagePullBackOff" && !contains(message, "ErrImagePull")) || reason == "RegistryUnavailable" ||
        mentions(message, {"timeout", "timed out", "deadline exceeded", "qps exceeded", "too many requests",
                           "toomanyrequests", "connection reset", "unexpected eof", "service unavailable",
                           "bad gateway", "internal server error", "context canceled"});
    const std::string problem = fmt::format("cannot pull the image {} ({}): {}", image, reason, message);
    if (passing) {
      state.waiting = problem;
    } else {
      state.exit = unavailable(problem, "check the image's name and tag, and pull_secrets for a private registry");
    }
  } else if (reason == "CreateContainerConfigError" && !mentions(message, {"timed out", "failed to sync"})) {
    state.exit = unavailable(fmt::format("cannot be configured ({}): {}", reason, message),
                             contains(message, "non-root") || contains(message, "runAsNonRoot")
                                 ? "set run_as_user to a user other than 0"
                                 : "create the Secret, ConfigMap or key in this namespace, or correct its name");
  } else if (reason == "CreateContainerError" && !mentions(message, {"deadline exceeded", "is reserved"})) {
    state.exit = unavailable(fmt::format("cannot be created ({}): {}", reason, message), "");
  } else if (reason == "CrashLoopBackOff") {
    state.exit = exit_of(spec, status["lastState"]["terminated"]);
    state.exit->reason +=
        fmt::format(", in a crash loop (CrashLoopBackOff, {} restarts)", status["restartCount"].integer());
  } else if (state.waiting.empty() && !reason.empty() && reason != "PodInitializing") {
    state.waiting = reason == "ContainerCreating" ? "creating its container" : reason + ": " + message;
  }
}

void read_containers(Field pod, const std::string& main, PodState& state) {
  for (const auto& [specs, statuses] :
       {std::pair{"initContainers", "initContainerStatuses"}, {"containers", "containerStatuses"}}) {
    for (const Field status : pod["status"][statuses].items()) {
      const std::string name = status["name"].text();
      const Field spec = pod["spec"][specs].find("name", name);
      const Field terminated = status["state"]["terminated"];
      const bool running = status["state"]["running"].exists();
      // A container that never ran is reported as terminated, too, when its pod is deleted.
      const bool has_run = !terminated["containerID"].text().empty() && terminated["reason"].text() != "StartError";
      if (running || has_run || status["lastState"]["terminated"]["containerID"].exists()) state.started.insert(name);
      if (!running && state.started.contains(name)) state.ended.insert(name);
      if (name == main) state.running = running;
      // Kubernetes itself restarts such a sidecar, and stops it after the main container. It matters only if its crash
      // loop keeps that from starting.
      const bool lasting = spec["restartPolicy"].text() == "Always";
      // While it backs off, a kubelet may go on showing the last exit instead.
      const bool loops = status["state"]["waiting"]["reason"].text() == "CrashLoopBackOff" ||
                         (terminated["exitCode"].integer() != 0 && status["restartCount"].integer() > 0);
      const bool holds_up = loops && pod["status"]["containerStatuses"].find("name", main)["state"]["waiting"].exists();
      if (lasting && state.started.contains(name) && !holds_up) continue;
      if (running && std::string_view(specs) == "initContainers") state.waiting = "running the init step " + name;
      if (state.exit && !state.exit->ok()) continue;
      if (!terminated.exists()) {
        PodState own{.waiting = state.waiting};
        explain_waiting(spec, status, own);
        state.waiting = own.waiting;
        if (!own.exit) continue;
        state.exit = own.exit;
      } else if (name == main || terminated["exitCode"].integer() != 0) {
        state.exit = exit_of(spec, terminated);
      } else {
        continue;
      }
      state.culprit = name;
      state.lacks_shell = state.exit->kind == Exit::Kind::unavailable && state.exit->status == 127;
    }
  }
}

/// What happened to the pod as a whole, which outranks what that did to its containers.
std::optional<Exit> fate_of(Field pod, bool node_lost) {
  const Field status = pod["status"];
  const std::string reason = status["reason"].text();
  const std::string message = status["message"].text();
  const Field disruption = status["conditions"].find("type", "DisruptionTarget");
  const bool deleted = pod["metadata"]["deletionTimestamp"].exists();
  const bool failed = status["phase"].text() == "Failed";
  if (reason == "Evicted" &&
      mentions(message, {"exceeds the limit", "exceeds the total limit", "exceeded its local"})) {
    return Exit{Exit::Kind::killed, 137, "was evicted for its own use of storage: " + message,
                "raise the volume's size or ephemeral-storage"};
  }
  if (node_lost)
    return disrupted(
        fmt::format("was lost with its node {}, which has stopped reporting", pod["spec"]["nodeName"].text()));
  if (failed && reason == "Evicted") return disrupted("was evicted: " + message);
  if ((deleted || failed) && disruption["status"].text() == "True") {
    return disrupted(fmt::format("was evicted ({}): {}", disruption["reason"].text(), disruption["message"].text()));
  }
  if (deleted) return disrupted("was deleted by someone else");
  if (failed && !reason.empty()) {
    return Exit::without_status(Exit::Kind::unknown, fmt::format("was ended by its node ({}): {}", reason, message));
  }
  return std::nullopt;
}

/// Kubernetes never calls such a pod ready.
bool only_lacks_finished_sidecars(Field pod) {
  bool some_finished = false;
  for (const Field status : pod["status"]["containerStatuses"].items()) {
    const bool finished = status["state"]["terminated"]["exitCode"].integer(1) == 0;
    if (!finished && !status["ready"].is_true()) return false;
    some_finished = some_finished || finished;
  }
  return some_finished;
}

void explain_scheduling(Field pod, PodState& state) {
  const Field scheduled = pod["status"]["conditions"].find("type", "PodScheduled");
  const std::string message = scheduled["message"].text();
  if (contains(message, "persistentvolumeclaim") && contains(message, "not found")) {
    state.exit =
        unavailable("cannot be scheduled: " + message, "create the claim in this namespace, or correct its name");
  }
  // Anything else may be put right by an autoscaler or a queue.
  state.waiting = message.empty()
                      ? "waiting for a node"
                      : fmt::format("cannot be scheduled yet ({}): {}", scheduled["reason"].text(), message);
}

void explain_warning(const Warning& warning, PodState& state) {
  if (warning.reason == "Unhealthy") {
    if (state.running) state.waiting = trim(warning.message);
    return;
  }
  if (!state.started.empty() || !mentions(warning.reason, {"mount", "volume", "sandbox", "network"})) return;
  state.waiting = fmt::format("{}: {}", warning.reason, warning.message);
  // The cluster's own ConfigMap arrives late in a new namespace. For others, the kubelet has tried thrice by now.
  if (warning.reason == "FailedMount" && warning.count >= 3 && !contains(warning.message, "kube-root-ca.crt") &&
      mentions(warning.message, {"\" not found", "type check failed", "non-existent"})) {
    state.exit = unavailable("cannot mount a volume (FailedMount): " + warning.message,
                             "create what the volume names, or correct the name");
  }
}

}  // namespace

Warning read_warning(Field event) {
  return {event["reason"].text(), event["message"].text(), event["series"]["count"].integer(event["count"].integer(1))};
}

PodState diagnose(Field pod, const std::string& main, const Warning& warning) {
  const Field conditions = pod["status"]["conditions"];
  const auto condition = [&](std::string_view type) { return conditions.find("type", type)["status"].text(); };
  PodState state{.ip = pod["status"]["podIP"].text(), .node = pod["spec"]["nodeName"].text()};
  read_containers(pod, main, state);
  state.ready = condition("Ready") == "True" || (state.running && only_lacks_finished_sidecars(pod));
  // Only the node controller turns Ready off behind the kubelet's back.
  state.node_lost = state.running && condition("Ready") == "False" && condition("ContainersReady") == "True" &&
                    !pod["spec"]["readinessGates"].exists();
  if (std::optional<Exit> fate = fate_of(pod, state.node_lost)) {
    state.exit = std::move(fate);
    state.culprit.clear();
  }
  if (state.exit || state.ready) return state;
  if (state.node.empty()) {
    explain_scheduling(pod, state);
    return state;
  }
  if (state.waiting.empty()) state.waiting = state.running ? "waiting for its probe" : "starting on " + state.node;
  explain_warning(warning, state);
  return state;
}

}  // namespace muster::kube
