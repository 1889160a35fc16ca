#include "kube/diagnosis.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "plan/pod_fields.hpp"

namespace muster::kube {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  const std::string lower = lower_case(text);
  return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) { return contains(lower, phrase); });
}

Exit unavailable(Cause cause) { return Exit::without_status(Exit::Kind::unavailable, std::move(cause)); }
Exit disrupted(Cause cause) { return Exit::without_status(Exit::Kind::disrupted, std::move(cause)); }

Exit failed_to_start(const PodContainer& container, const std::string& message) {
  const bool missing =
      mentions(message, {"executable file not found", "no such file or directory"}) && contains(message, "exec");
  if (missing && container.program == "sh")
    return {Exit::Kind::unavailable, 127, {Code::no_shell, "the image " + container.image}};
  if (missing) return Exit::not_run(container.program, ENOENT);
  if (contains(message, "exec") && mentions(message, {"permission denied", "is a directory"}))
    return Exit::not_run(container.program, EACCES);
  return Exit::without_status(Exit::Kind::unknown, {.code = Code::start_failed, .message = message});
}

class Diagnosis {
 public:
  Diagnosis(const Pod& pod, const std::string& main, const Clues& clues) : pod_(pod), main_(main), clues_(clues) {}

  PodState run() && {
    for (const PodContainer& container : pod_.containers) read_container(container);
    state_.containers_exit = state_.exit;
    state_.running = pod_.container(main_).running;
    const Condition& ready = pod_.conditions["Ready"];
    state_.ready = ready.holds() || (state_.running && only_lacks_finished_sidecars());
    // Only the node controller turns Ready off behind the kubelet's back.
    state_.node_lost = state_.running && ready.status == "False" && pod_.conditions["ContainersReady"].holds() &&
                       !pod_.has_readiness_gates;
    if (std::optional<Exit> fate = fate_of_pod()) {
      state_.exit = std::move(fate);
      state_.culprit.clear();
    }
    if (!state_.exit && !state_.ready) pod_.node.empty() ? explain_scheduling() : explain_start();
    return std::move(state_);
  }

 private:
  /// The flag or key with which the user has given this container its memory.
  [[nodiscard]] std::string memory_setting(const PodContainer& container) const {
    const std::string typed = container.name == main_ ? pod_.meta.annotation(memory_setting_annotation) : "";
    return typed.empty() ? "resources.limits.memory of the container " + container.name : typed;
  }

  /// Where the pod may not restart the container, the kubelet's event does not say why it kills. A kill that comes
  /// right after a failed probe, in a pod that nobody is deleting, is for that probe.
  [[nodiscard]] std::optional<Exit> kill_by_probe(const PodContainer& container, const Termination& end) const {
    const auto kill = clues_.kills.find(container.name);
    const ObjectEvent& failure = clues_.probe_failure;
    if (!container.can_be_killed_by_probe || pod_.meta.deleting || kill == clues_.kills.end() ||
        failure.time < end.started || std::chrono::abs(kill->second - failure.time) > std::chrono::seconds(5))
      return std::nullopt;
    // The message reads "Liveness probe failed: OUTPUT".
    const std::string_view said = failure.message;
    // A program that answers the signal with status 0 has still not done its work.
    return Exit{Exit::Kind::killed,
                end.code == 0 ? 128 + SIGTERM : end.code,
                {.code = Code::killed_by_probe,
                 .subject = lower_case(said.substr(0, said.find(' '))),
                 .message = std::string(trim(said.substr(std::min(said.find(':'), said.size() - 1) + 1))),
                 .number = end.code}};
  }

  [[nodiscard]] Exit exit_of(const PodContainer& container, const Termination& end) const {
    if (end.reason == "StartError" || end.reason == "ContainerCannotRun")
      return failed_to_start(container, end.message);
    if (end.reason == "ContainerStatusUnknown") return disrupted({Code::container_lost});
    if (end.reason == "OOMKilled" && end.code != 0) {
      return {Exit::Kind::killed,
              end.code,
              {.code = container.memory_limit.empty() ? Code::node_out_of_memory : Code::out_of_memory,
               .subject = memory_setting(container),
               .message = container.memory_limit}};
    }
    return kill_by_probe(container, end).value_or(Exit::exited(end.code));
  }

  /// Gives an exit if the container can never start, and otherwise notes why it waits.
  std::optional<Exit> explain_waiting(const PodContainer& container) {
    const std::string& reason = container.waiting_reason;
    const std::string& message = container.waiting_message;
    const auto cause = [&](Code code) { return Cause{code, container.image, reason, message}; };
    if (mentions(reason, {"image", "registry", "signature"})) {
      // Before 1.32 the back-off's message leaves out the cause, which was judged when it came.
      const bool passing =
          (reason == "ImagePullBackOff" && !contains(message, "ErrImagePull")) || reason == "RegistryUnavailable" ||
          mentions(message, {"timeout", "timed out", "deadline exceeded", "qps exceeded", "too many requests",
                             "toomanyrequests", "connection reset", "unexpected eof", "service unavailable",
                             "bad gateway", "internal server error", "context canceled"});
      if (!passing) return unavailable(cause(Code::image_pull_failed));
      state_.waiting = cause(Code::image_pull_delayed);
    } else if (reason == "CreateContainerConfigError" && !mentions(message, {"timed out", "failed to sync"})) {
      Cause problem = cause(Code::bad_configuration);
      if (mentions(message, {"non-root", "runasnonroot"})) problem.hint = "set run_as_user to a user other than 0";
      return unavailable(std::move(problem));
    } else if (reason == "CreateContainerError" && !mentions(message, {"deadline exceeded", "is reserved"})) {
      return unavailable(cause(Code::container_refused));
    } else if (reason == "CrashLoopBackOff") {
      Exit exit = exit_of(container, container.previous.value_or(Termination{}));
      exit.cause = {.code = Code::crash_loop, .number = container.restarts, .because = {exit.cause}};
      return exit;
    } else if (!state_.waiting && !reason.empty() && reason != "PodInitializing") {
      state_.waiting = reason == "ContainerCreating" ? Cause{Code::creating_container} : cause(Code::container_waiting);
    }
    return std::nullopt;
  }

  void read_container(const PodContainer& container) {
    if (!container.reported) return;
    // Kubernetes itself restarts a lasting sidecar, and stops it after the main container. So it matters only if its
    // crash loop keeps that container from starting. While it backs off, a kubelet may go on showing its last exit.
    const bool loops = container.waiting_reason == "CrashLoopBackOff" ||
                       (container.terminated && container.terminated->code != 0 && container.restarts > 0);
    if (container.is_lasting && container.has_started() && !(loops && pod_.container(main_).waiting)) return;
    if (container.running && container.is_init) state_.waiting = {Code::init_step, container.name};
    if (state_.exit && !state_.exit->ok()) return;
    std::optional<Exit> exit =
        container.terminated ? exit_of(container, *container.terminated) : explain_waiting(container);
    if (!exit || (exit->ok() && container.terminated && container.name != main_)) return;
    state_.exit = std::move(exit);
    state_.culprit = container.name;
  }

  /// What has happened to the pod as a whole, which outranks what that did to its containers.
  [[nodiscard]] std::optional<Exit> fate_of_pod() const {
    const Condition& disruption = pod_.conditions["DisruptionTarget"];
    const bool failed = pod_.phase == "Failed";
    if (pod_.reason == "Evicted" &&
        mentions(pod_.message, {"exceeds the limit", "exceeds the total limit", "exceeded its local"})) {
      return Exit{Exit::Kind::killed, 137, {.code = Code::storage_exceeded, .message = pod_.message}};
    }
    if (state_.node_lost) return disrupted({Code::node_lost, pod_.node});
    if (failed && pod_.reason == "Evicted") return disrupted({Code::evicted, "", "by its node", pod_.message});
    if ((pod_.meta.deleting || failed) && disruption.holds())
      return disrupted({Code::evicted, "", disruption.reason, disruption.message});
    if (pod_.meta.deleting) return disrupted({Code::pod_terminating});
    if (failed && !pod_.reason.empty())
      return Exit::without_status(Exit::Kind::unknown, {Code::ended_by_node, "", pod_.reason, pod_.message});
    return std::nullopt;
  }

  /// Kubernetes never calls such a pod ready.
  [[nodiscard]] bool only_lacks_finished_sidecars() const {
    bool some_finished = false;
    for (const PodContainer& container : pod_.containers) {
      if (container.is_init) continue;
      if (!container.has_succeeded() && !container.ready) return false;
      some_finished = some_finished || container.has_succeeded();
    }
    return some_finished;
  }

  void explain_scheduling() {
    const Condition& scheduled = pod_.conditions["PodScheduled"];
    // Anything but a missing claim may be put right by an autoscaler or a queue.
    if (contains(scheduled.message, "persistentvolumeclaim") && contains(scheduled.message, "not found"))
      state_.exit = unavailable({.code = Code::claim_missing, .message = scheduled.message});
    state_.waiting = scheduled.message.empty() ? Cause{Code::waiting_for_node}
                                               : Cause{Code::unschedulable, "", scheduled.reason, scheduled.message};
  }

  void explain_start() {
    if (!state_.waiting)
      state_.waiting = state_.running ? Cause{Code::waiting_for_probe} : Cause{Code::starting_on_node, pod_.node};
    const ObjectEvent& warning = clues_.warning;
    if (warning.reason == "Unhealthy") {
      if (state_.running) state_.waiting = {.code = Code::probe_failing, .message = std::string(trim(warning.message))};
      return;
    }
    const bool any_started =
        std::any_of(pod_.containers.begin(), pod_.containers.end(), std::mem_fn(&PodContainer::has_started));
    if (any_started || !mentions(warning.reason, {"mount", "volume", "sandbox", "network"})) return;
    state_.waiting = {Code::container_waiting, "", warning.reason, warning.message};
    // The cluster's own ConfigMap arrives late in a new namespace. For others, the kubelet has tried thrice by now.
    if (warning.reason == "FailedMount" && warning.count >= 3 && !contains(warning.message, "kube-root-ca.crt") &&
        mentions(warning.message, {"\" not found", "type check failed", "non-existent"})) {
      state_.exit = unavailable({.code = Code::mount_failed, .message = warning.message});
    }
  }

  const Pod& pod_;
  const std::string& main_;
  const Clues& clues_;
  PodState state_;
};

}  // namespace

void Clues::add(const ObjectEvent& event) {
  if (event.type == "Warning" && event.time >= warning.time) warning = event;
  // The kubelet writes "Stopping container NAME", or "Container NAME failed liveness probe, will be restarted".
  const std::vector<std::string> words = split(event.message, ' ');
  if (event.reason == "Killing" && words.size() >= 3) {
    WallTime& last = kills[words[0] == "Stopping" ? words[2] : words[1]];
    last = std::max(last, event.time);
  }
  const bool can_kill = event.message.starts_with("Liveness") || event.message.starts_with("Startup");
  if (event.reason == "Unhealthy" && can_kill && event.time >= probe_failure.time) probe_failure = event;
}

PodState diagnose(const Pod& pod, const std::string& main, const Clues& clues) {
  return Diagnosis(pod, main, clues).run();
}

}  // namespace muster::kube
