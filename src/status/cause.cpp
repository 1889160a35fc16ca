#include "status/cause.hpp"

#include <fmt/format.h>

#include <array>

#include "runtime/text.hpp"

namespace muster {
namespace {

/// `{subject}`, `{reason}`, `{number}` and `{duration}` stand for those fields. `{message}` and `{because}` add a colon
/// and that text unless it is empty; `{text}` and `{inner}` are the same two without the colon.
struct Wording {
  Code code;
  std::string_view name;
  std::string_view sentence;
  std::string_view hint;
};

constexpr std::string_view replaced_on_failure = "with `restart: on-failure`, muster replaces such a replica";
constexpr std::string_view raise_timeout = "if it only needs longer, raise --timeout";

#define WORDING(code, ...) \
  Wording { Code::code, #code, __VA_ARGS__ }
constexpr std::array wordings{
    Wording{Code::none, "", ""},

    WORDING(waiting_for_unit, "for {subject}"),
    WORDING(waiting_for_success, "for {subject} to succeed"),
    WORDING(waiting_for_place, "for one of the {number} replicas that may run at once to end"),
    WORDING(waiting_for_replica, "for {subject}"),
    WORDING(waiting_for_addresses, "for the addresses of {subject}"),
    WORDING(preparing, "its files and Services are still being prepared"),
    WORDING(creating_pod, "creating its pod"),
    WORDING(queued, "waits in the queue {subject}{message}"),
    WORDING(suspended, "is suspended, and starts with `muster resume {subject}`"),
    WORDING(requeued, "{inner}; it goes back into its queue, and will start again without using up a restart"),
    WORDING(gave_way,
            "has given its pods back, since it and the older session {subject} each had only some of theirs; it tries "
            "again once that one has all"),
    WORDING(waiting_for_node, "waiting for a node"),
    WORDING(unschedulable, "cannot be scheduled yet ({reason}){message}"),
    WORDING(starting_on_node, "starting on {subject}"),
    WORDING(creating_container, "creating its container"),
    WORDING(container_waiting, "{reason}{message}"),
    WORDING(image_pull_delayed, "cannot pull the image {subject} ({reason}){message}"),
    WORDING(waiting_for_remedy, "{inner}; muster waits a minute for that to change"),
    WORDING(waiting_for_quorum, "waiting until {number} of the session's pods have nodes"),
    WORDING(node_silent,
            "its node {subject} has stopped reporting; muster waits until that is back, or Kubernetes evicts the pod"),
    WORDING(init_step, "running the init step {subject}"),
    WORDING(reaching_agent, "connecting to its agent{message}"),
    WORDING(receiving_files, "receiving files{message}"),
    WORDING(setting_up, "running its setup"),
    WORDING(waiting_for_probe, "waiting for its probe"),
    WORDING(waiting_for_line, "waiting for \"{subject}\" in its output"),
    WORDING(probe_failing, "its probe fails{message}"),
    WORDING(restarting_with, "with {subject}"),
    WORDING(being_stopped, "muster is stopping it"),
    WORDING(pod_terminating, "its pod is being deleted"),

    WORDING(exited, "exited with status {number}{message}"),
    WORDING(killed, "was killed by signal {subject}{message}"),
    WORDING(program_not_found, "could not start: the program \"{subject}\" was not found",
            "check the command's first word, and the PATH where it runs"),
    WORDING(program_not_executable, "could not start: the program \"{subject}\" cannot be executed{message}"),
    WORDING(start_failed, "could not start{message}"),
    WORDING(bad_workdir, "could not start in the folder {subject}{message}"),
    WORDING(no_shell, "could not start: {subject} has no shell (sh)",
            "use an image that has it, such as a busybox or debug variant"),
    WORDING(no_agent, "cannot run muster's agent{message}",
            "idle replicas, tasks and files need it; let muster create ConfigMaps, or use an image that has sh"),
    WORDING(agent_unfit, "needs another pod, since muster's agent does not work in this one"),
    WORDING(agent_killed, "was ended from outside: its agent was killed by SIGKILL",
            "this is not the program's own doing; the node's logs may say who has sent the signal"),
    WORDING(out_of_memory, "ran out of memory (OOMKilled) at its limit of {text}",
            "raise {subject}, or make the program use less"),
    WORDING(node_out_of_memory, "ran out of memory (OOMKilled) on its node; it has no limit",
            "ask for the memory that it needs with {subject}, or make the program use less"),
    WORDING(killed_by_probe, "was killed because its {subject} probe failed, and exited with status {number}{message}",
            "give the {subject}Probe a higher failureThreshold or timeoutSeconds, or mend what it checks"),
    WORDING(crash_loop, "{inner}, in a crash loop (CrashLoopBackOff, {number} restarts)"),
    WORDING(storage_exceeded, "was evicted for its own use of storage{message}",
            "raise the volume's size or ephemeral-storage"),
    WORDING(evicted, "was evicted ({reason}){message}", replaced_on_failure),
    WORDING(preempted, "was preempted ({reason}){message}"),
    WORDING(dequeued, "was taken out of its queue ({reason}){message}"),
    WORDING(node_lost, "was lost with its node {subject}, which has stopped reporting", replaced_on_failure),
    WORDING(pod_deleted, "was deleted by someone else", replaced_on_failure),
    WORDING(container_lost, "was lost: its node no longer knows the container", replaced_on_failure),
    WORDING(ended_by_node, "was ended by its node ({reason}){message}"),
    WORDING(image_pull_failed, "cannot pull the image {subject} ({reason}){message}",
            "check the image's name and tag, and pull_secrets for a private registry"),
    WORDING(bad_configuration, "cannot be configured ({reason}){message}",
            "create the Secret, ConfigMap or key in this namespace, or correct its name"),
    WORDING(container_refused, "cannot be created ({reason}){message}"),
    WORDING(claim_missing, "cannot be scheduled{message}", "create the claim in this namespace, or correct its name"),
    WORDING(mount_failed, "cannot mount a volume (FailedMount){message}",
            "create what the volume names, or correct the name"),
    WORDING(pod_refused, "could not be created{message}"),
    WORDING(exec_refused, "could not start: exec in {subject} was refused{message}"),
    WORDING(outcome_unknown, "was lost, outcome unknown{message}"),
    WORDING(replica_lost, "lost its replica {subject}"),
    WORDING(replica_exited, "could not start: its replica {subject} has already exited",
            "leave out the role's command, so that its replicas wait for tasks"),
    WORDING(replica_not_ready,
            "could not start, since {subject} was not ready within the timeout of {duration}{because}", raise_timeout),
    WORDING(mpi_failed, "failed: {subject} {inner}{message}"),
    WORDING(delivery_failed, "could not be given its files{message}"),
    WORDING(setup_failed, "could not start, since its setup {inner}"),
    WORDING(remote_shell_failed, "could not be given its remote shell{message}"),
    WORDING(start_timeout, "was not ready within the timeout of {duration}{because}", raise_timeout),
    WORDING(never_started, "had still not started {duration} after {subject} had ended{because}",
            "if it only needs longer, raise --finish-within, or its role's `finish_within`"),
    WORDING(raised, "had printed an error, and had not exited yet{message}"),
    WORDING(peer_lost, "has lost the connection to a peer; waiting up to {duration} to learn what has failed first"),
    WORDING(coordinator_lost, "was lost with the session's earlier coordinator",
            "with `restart: on-failure`, muster starts it again; a task in a replica outlives its coordinator"),

    WORDING(finished, "exited with status 0"),
    WORDING(finished_with_failures, "exited with status 0, but {subject} {inner}"),
    WORDING(stopped, "{text}"),
    WORDING(deleted, "stopped by muster delete"),
    WORDING(deadline_exceeded, "the deadline of {duration} has passed"),
    WORDING(stalled, "no program has written anything for {duration}",
            "the stacks above show where they were; if they only need longer, raise --stall"),
    WORDING(setup_timeout, "the session could not be set up within the timeout of {duration}"),
    WORDING(no_address,
            "an exposed Service got no address within the timeout of {duration}; a cluster without load balancers "
            "needs `expose: NodePort`"),
    WORDING(never_admitted, "can never be admitted by the queue {subject}{message}",
            "ask for less, or choose a queue with more quota"),
    WORDING(bad_input, "{text}"),
    WORDING(name_taken, "{text}"),
    WORDING(session_deleted, "the session was deleted from the cluster"),
    WORDING(taken_over, "the session was taken over by {subject}"),
    WORDING(lease_expired, "the session's lease of {duration} ran out{message}"),
    WORDING(pods_unseen, "muster may no longer see the session's pods{message}",
            "`muster doctor` lists the missing rights, and `muster doctor --role` prints a Role that has them"),
    WORDING(results_lost, "the results of {subject} could not be collected{message}{because}"),
    WORDING(log_lost, "its log could not be kept whole{message}"),
    WORDING(not_removed, "{text}"),
    WORDING(muster_failed, "{text}"),

    WORDING(not_picked_up, "no operator has picked it up{message}"),
    WORDING(no_pod_yet, "it has no pod yet{message}"),
    WORDING(pods_missing, "{number} of its {subject} pods run{message}"),
    WORDING(operator_reported, "{text}"),
    WORDING(idle, "keeps {subject} for the next run{message}"),

    WORDING(min_ready_holds, "{inner}; the session goes on with the replicas that are ready"),
    WORDING(finishing,
            "has succeeded; muster waits up to {duration} for {subject} to end, which --finish-within changes, or "
            "`finish_within` in a session file"),
    WORDING(finish_overdue, "has not ended {duration} after {subject}, so it is stopped"),
    WORDING(rerun, "{inner}{message}; the whole job begins anew"),
    WORDING(stop_overdue, "has not stopped after {duration}; muster goes on waiting for it to be removed"),
    WORDING(workspace_discarded,
            "starts again with an empty workspace, so what it has written there, such as checkpoints, is thrown away; "
            "--in-place, or `in_place: true` under `restart`, keeps it"),
    WORDING(worn_out, "has failed {number} times in a row, so it is made anew, with an empty workspace"),
    WORDING(not_in_place, "cannot restart in place, so it is made anew, with an empty workspace{message}"),
    WORDING(going_down, "is being ended by the cluster, so the rest of its group gets the stop signal too"),
    WORDING(admitted, "has been admitted by the queue {subject} after {duration}"),
    WORDING(memory_low, "is about to run out of memory: it uses {text} of its limit of {subject}"),
    WORDING(held, "keeping the failed session for {duration}; interrupt muster to end it sooner"),
    WORDING(collecting, "collecting the results of {subject}"),
    WORDING(collecting_in_haste,
            "results are still being collected, and are given up in {duration}, or sooner if you keep interrupting"),
};
#undef WORDING

constexpr bool is_in_order() {
  for (std::size_t at = 0; at < wordings.size(); ++at) {
    if (static_cast<std::size_t>(wordings.at(at).code) != at) return false;
  }
  return wordings.back().code == Code::collecting_in_haste;
}
static_assert(is_in_order(), "the table has one row for each code, in the order of the enum");

const Wording& wording_of(Code code) { return wordings.at(static_cast<std::size_t>(code)); }

std::string fill_in(std::string_view pattern, const Cause& cause) {
  const auto after_colon = [](const std::string& text) { return text.empty() ? text : ": " + text; };
  const std::string inner = cause.because.empty() ? "" : sentence(cause.because.front());
  return fmt::format(fmt::runtime(pattern), fmt::arg("subject", cause.subject), fmt::arg("reason", cause.reason),
                     fmt::arg("number", cause.number), fmt::arg("duration", format_duration(cause.duration)),
                     fmt::arg("text", cause.message), fmt::arg("message", after_colon(cause.message)),
                     fmt::arg("inner", inner), fmt::arg("because", after_colon(inner)));
}

}  // namespace

std::string_view code_name(Code code) { return wording_of(code).name; }

Code code_named(std::string_view name) {
  for (const Wording& wording : wordings) {
    if (wording.name == name) return wording.code;
  }
  return Code::none;
}

std::string sentence(const Cause& cause) { return fill_in(wording_of(cause.code).sentence, cause); }

std::string headline(Cause cause) {
  if (cause.code == Code::starting_on_node) cause.subject = "its node";
  cause.message.clear();
  return sentence(cause);
}

std::string hint(const Cause& cause) {
  if (!cause.hint.empty()) return cause.hint;
  const std::string_view usual = wording_of(cause.code).hint;
  if (!usual.empty() && !cause.because.empty() && cause.because.front().code == Code::unschedulable)
    return fmt::format("`muster doctor`, with the same file or flags, says whether any node could fit it; {}",
                       fill_in(usual, cause));
  return usual.empty() && !cause.because.empty() ? hint(cause.because.front()) : fill_in(usual, cause);
}

}  // namespace muster
