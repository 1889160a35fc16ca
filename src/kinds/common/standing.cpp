#include "kinds/common/standing.hpp"

#include <algorithm>

#include "kinds/registry.hpp"
#include "kinds/sources/submarine.hpp"
#include "plan/queue.hpp"
#include "status/verdict.hpp"

namespace muster {
namespace {

/// Without the lines, the program that has failed first is the best guess, since the others often fail because of it.
std::optional<Failure> first_failure(const std::vector<JobPod>& pods, const CluesByUid& clues) {
  std::optional<Failure> first;
  std::optional<WallTime> earliest;
  for (const JobPod& pod : pods) {
    const kube::PodContainer& main = pod.pod.container(pod.main);
    const std::optional<kube::Termination>& end = main.terminated ? main.terminated : main.previous;
    const bool was_stopped = end && pod.pod.meta.deleting && end->code > 128;
    if (!end || end->code == 0 || was_stopped || (first && earliest <= end->finished)) continue;
    earliest = end->finished;
    const std::optional<Exit> told = diagnose(pod, clues).exit;
    const bool says_more = told && !told->ok() && told->kind != Exit::Kind::disrupted;
    first = Failure{pod.name(), says_more ? *told : Exit::exited(end->code)};
  }
  return first;
}

/// The programs that have failed once their job had succeeded.
std::vector<Failure> late_failures(const JobStatus& status, const std::vector<JobPod>& pods) {
  std::vector<Failure> failures;
  for (const JobPod& pod : pods) {
    const std::optional<kube::Termination>& end = pod.pod.container(pod.main).terminated;
    if (end && end->code != 0 && end->finished >= status.ended && !pod.serves && !pod.pod.meta.deleting)
      failures.push_back({pod.name(), Exit::exited(end->code)});
  }
  return failures;
}

bool is_a_jobs_kind(const std::string& name) {
  // A Job or a StatefulSet may be what an operator runs its pods with.
  return std::any_of(all_kinds().begin(), all_kinds().end(),
                     [&](const Kind& kind) { return kind.name == name && kind.selector.empty(); });
}

Outcome outcome_of(const Standing& standing, const std::vector<JobPod>& pods, const CluesByUid& clues) {
  const std::string said = sentence(standing.cause);
  if (standing.status.phase == Phase::succeeded) {
    Verdict verdict{Outcome::Cause::finished, {standing.status.chief}};
    for (Failure& failure : late_failures(standing.status, pods)) verdict.add_other(std::move(failure));
    if (!verdict.others.empty()) return to_outcome(verdict);
    return {.source = standing.status.chief,
            .reason = said.empty() ? "it has succeeded" : said,
            .code = std::string(code_name(Code::finished))};
  }
  if (std::optional<Failure> first = standing.past_deadline ? std::nullopt : first_failure(pods, clues)) {
    Outcome outcome = to_outcome({Outcome::Cause::failed, std::move(*first)});
    if (!said.empty()) outcome.reason += "; " + said;
    return outcome;
  }
  return {.cause = Outcome::Cause::failed,
          .status = standing.past_deadline ? status_past_deadline : standing.failed_status,
          .reason = said.empty() ? "it has failed" : said,
          .code = std::string(code_name(standing.past_deadline ? Code::deadline_exceeded : Code::operator_reported))};
}

/// Kueue holds a job back by suspending it, and Volcano by giving none of its pods a node.
void note_queue(const JobObject& job, const std::vector<JobPod>& pods, Standing& standing) {
  JobStatus& status = standing.status;
  const Field spec = Field(job.json)["spec"];
  const auto waits_for_volcano = [](const JobPod& each) {
    return each.pod.node.empty() && each.pod.meta.annotations.contains(volcano_group);
  };
  bool is_queued = !pods.empty() && std::all_of(pods.begin(), pods.end(), waits_for_volcano);
  if (job.meta.labels.contains(kueue_queue)) {
    status.queue = job.meta.label(kueue_queue);
    is_queued = spec["suspend"].is_true() || spec["runPolicy"]["suspend"].is_true();
  }
  for (const Field named : {spec["runPolicy"]["schedulingPolicy"]["queue"], spec["batchSchedulerOptions"]["queue"]}) {
    if (!status.queue && named.exists()) status.queue = named.text();
  }
  if (!is_queued || status.ended) return;
  status.phase = Phase::queued;
  standing.cause = {Code::queued, status.queue.value_or("default")};
}

}  // namespace

std::string shown_name(const kube::Meta& job, const std::string& arena_suffix) {
  const std::string release = job.label("release");
  return job.name == release + arena_suffix ? release : job.name;
}

bool has_other_owner(const JobObject& job, const kube::Pod& pod) {
  return std::any_of(pod.meta.owners.begin(), pod.meta.owners.end(),
                     [&](const kube::Owner& owner) { return owner.uid != job.meta.uid && is_a_jobs_kind(owner.kind); });
}

bool is_part_of_a_job(const kube::Meta& object) {
  return std::any_of(object.owners.begin(), object.owners.end(),
                     [](const kube::Owner& owner) { return is_a_jobs_kind(owner.kind); });
}

Cause reported_by_operator(std::string words) {
  return words.empty() ? Cause{} : Cause{.code = Code::operator_reported, .message = std::move(words)};
}

void count_pods(JobStatus& status, Field pod_template, std::int64_t count) {
  status.replicas += count;
  status.gpus_requested += count * kube::read_pod(pod_template).gpus_requested();
  if (const Field priority = pod_template["spec"]["priorityClassName"]; priority.exists())
    status.priority = priority.text();
}

bool settle_by_conditions(Standing& standing, const JobObject& job, PhaseConditions names) {
  const kube::Conditions conditions(job.json);
  for (const auto& [phase, name] : names) {
    const kube::Condition& condition = conditions[name];
    if (!condition.holds()) continue;
    standing.status.phase = phase;
    standing.cause = reported_by_operator(condition.message.empty() ? condition.reason : condition.message);
    if (phase != Phase::failed && phase != Phase::succeeded) return true;
    standing.past_deadline =
        condition.reason == "DeadlineExceeded" || condition.message.ends_with("longer than specified deadline");
    for (const auto& time :
         {job.meta.created, condition.since, parse_time(Field(job.json)["status"]["completionTime"].text())}) {
      if (time) standing.status.ended = time;
    }
    return true;
  }
  return false;
}

void settle_by_pods(Standing& standing, const std::vector<JobPod>* pods, std::int64_t needed, std::int64_t reported,
                    bool is_picked_up) {
  JobStatus& status = standing.status;
  const std::int64_t under_way =
      pods == nullptr ? reported : std::count_if(pods->begin(), pods->end(), std::mem_fn(&JobPod::is_under_way));
  if (!status.active) status.active = under_way > 0;
  status.phase = status.active == true && under_way >= needed ? Phase::running : Phase::pending;
  if (status.phase == Phase::running) return;
  const auto is_restarting = [](const JobPod& pod) { return member_of(pod).member.state == Member::State::restarting; };
  if (pods != nullptr && std::any_of(pods->begin(), pods->end(), is_restarting)) status.phase = Phase::restarting;
  // A pod that is there and does not run gives a better reason than the count.
  if (!is_picked_up) {
    standing.cause = {Code::not_picked_up};
  } else if (under_way < needed && (pods == nullptr || under_way == std::ssize(*pods))) {
    standing.cause = {.code = Code::pods_missing, .subject = std::to_string(needed), .number = under_way};
  }
}

JobStatus standing_status(const Kind& kind, const JobObject& job, const std::vector<JobPod>* pods,
                          const CluesByUid& clues, WallTime now) {
  Standing standing = kind.read(job, pods);
  const std::vector<JobPod> none;
  const std::vector<JobPod>& known = pods == nullptr ? none : *pods;
  JobStatus& status = standing.status;
  note_queue(job, known, standing);
  if (status.ended) status.outcome = outcome_of(standing, known, clues);
  // A warning about the job itself, such as of a quota, says why its pods are not there.
  if (const auto own = clues.find(job.meta.uid); own != clues.end() && status.phase == Phase::pending) {
    const std::string& warning = own->second.warning.message;
    std::string& message = standing.cause.message;
    if (!warning.empty()) message += (message.empty() ? "" : ": ") + warning;
  }
  status.name = shown_name(job.meta, kind.arena_suffix);
  status.namespace_name = job.meta.namespace_name;
  status.type = kind.type;
  if (status.via == "session") status.via = "operator";
  if (job.meta.deleting) status.phase = Phase::stopping;
  status.reason = sentence(standing.cause);
  status.code = code_name(standing.cause.code);
  status.ready = standing.ready.value_or(std::count_if(known.begin(), known.end(), std::mem_fn(&JobPod::is_under_way)));
  status.started = job.meta.created;
  status.active = status.active.value_or(false);
  status.object = {kind.in(job.meta.namespace_name).path(job.meta.name), job.meta.uid};
  if (job.meta.annotations.contains(submarine_spec_annotation))
    status.submarine_spec = job.meta.annotation(submarine_spec_annotation);
  add_members(status, known, clues);
  status.complete(now);
  return std::move(status);
}

}  // namespace muster
