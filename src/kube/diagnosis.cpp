#include "kube/diagnosis.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "plan/pod_fields.hpp"
#include "plan/queue.hpp"

namespace muster::kube {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  const std::string lower = lower_case(text);
  return std::any_of(phrases.begin(), phrases.end(), [&](std::string_view phrase) { return contains(lower, phrase); });
}

Exit unavailable(Cause cause) { return Exit::without_status(Exit::Kind::unavailable, std::move(cause)); }
Exit disrupted(Cause cause) { return Exit::without_status(Exit::Kind::disrupted, std::move(cause)); }

Exit failed_to_start(const PodContainer& container, const std::string& message) {
  const bool missing = says_program_is_missing(message);
  if (missing && container.program == "sh")
    return {Exit::Kind::unavailable, 127, {Code::no_shell, "the image " + container.image}};
  if (missing) return Exit::not_run(container.program, ENOENT);
  if (contains(message, "exec") && mentions(message, {"permission denied", "is a directory"}))
    return Exit::not_run(container.program, EACCES);
  return Exit::without_status(Exit::Kind::unknown, {.code = Code::start_failed, .message = message});
}

/// Whether a registry, or the lookup of its name, has answered that there is no such image to be had.
bool is_final_answer(const std::string& reason, const std::string& message) {
  return reason == "InvalidImageName" || reason == "ErrImageNeverPull" || reason == "SignatureValidationFailed" ||
         mentions(message, {"not found", "manifest unknown", "name unknown", "does not exist", "denied", "unauthorized",
                            "forbidden", "authentication required", "no basic auth", "invalid reference", "lookup ",
                            "no match for platform", "no matching manifest"});
}

/// Kueue evicts a group for good when it is deactivated or its Workload is deleted, and otherwise to make room.
Exit stopped_by_kueue(const Condition& target) {
  const std::string reason = replace_all(target.reason, "WorkloadEvictedDueTo", "");
  if (reason.starts_with("Deactivated") || reason == "WorkloadDeleted")
    return unavailable({Code::dequeued, "", reason, target.message});
  return disrupted({Code::preempted, "", reason, target.message});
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
    // The node controller turns Ready off behind the kubelet's back. So does Volcano, with a reason, when it evicts.
    state_.node_silent = state_.running && ready.status == "False" && ready.reason != "Evict" &&
                         pod_.conditions["ContainersReady"].holds() && !pod_.has_readiness_gates;
    state_.node_lost = state_.node_silent && pod_.meta.deleting;
    if (std::optional<Exit> fate = fate_of_pod()) {
      state_.exit = std::move(fate);
      state_.culprit.clear();
    }
    if (!state_.exit && !state_.ready) pod_.node.empty() ? explain_scheduling() : explain_start();
    if (state_.exit) state_.looming.reset();
    if (state_.looming) state_.waiting = {.code = Code::waiting_for_remedy, .because = {state_.looming->cause}};
    if (state_.node_silent) state_.waiting = {Code::node_silent, pod_.node};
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
      Cause failure = cause(Code::image_pull_failed);
      if (reason == "ErrImageNeverPull") failure.hint = "put the image on the node, or give another pull policy";
      if (!passing && is_final_answer(reason, message)) return unavailable(std::move(failure));
      if (!passing) state_.looming = unavailable(std::move(failure));
      state_.waiting = cause(Code::image_pull_delayed);
    } else if (reason == "CreateContainerConfigError" && !mentions(message, {"timed out", "failed to sync"})) {
      Cause problem = cause(Code::bad_configuration);
      if (mentions(message, {"non-root", "runasnonroot"})) problem.hint = "set run_as_user to a user other than 0";
      if (!mentions(message, {"not found", "couldn't find key"})) return unavailable(std::move(problem));
      state_.looming = unavailable(std::move(problem));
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
    if (const Condition& target = pod_.conditions["TerminationTarget"]; target.holds()) return stopped_by_kueue(target);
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
    if (pod_.is_gated) {
      const std::string queue = pod_.meta.label(kueue_queue);
      state_.waiting = {Code::queued, queue, "", queue.empty() ? "it names none, so give one with --queue" : ""};
      return;
    }
    // Anything but a missing claim may be put right by an autoscaler or a queue.
    if (contains(scheduled.message, "persistentvolumeclaim") && contains(scheduled.message, "not found"))
      state_.looming = unavailable({.code = Code::claim_missing, .message = scheduled.message});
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
    // The cluster's own ConfigMap arrives late in a new namespace.
    if (warning.reason != "FailedMount" || contains(warning.message, "kube-root-ca.crt")) return;
    const bool may_come = mentions(warning.message, {"\" not found", "non-existent"});
    const Cause cause{.code = Code::mount_failed, .message = warning.message};
    if (may_come) state_.waiting = {.code = Code::waiting_for_remedy, .because = {cause}};
    // Nothing shows that a mount has worked at last, so a clock would not do. The kubelet doubles its pause from half a
    // second, and thus fails for the eighth time after a minute.
    if (may_come ? warning.count >= 8 : warning.count >= 3 && contains(warning.message, "type check failed"))
      state_.exit = unavailable(cause);
  }

  const Pod& pod_;
  const std::string& main_;
  const Clues& clues_;
  PodState state_;
};

}  // namespace

bool says_program_is_missing(std::string_view message) {
  return mentions(message, {"executable file"})
             ? mentions(message, {"not found"})
             : mentions(message, {"no such file or directory"}) && contains(message, "exec");
}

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
