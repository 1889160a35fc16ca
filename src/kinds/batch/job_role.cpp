#include "kinds/batch/job_role.hpp"

#include <algorithm>

#include "plan/names.hpp"

namespace muster {
namespace {

constexpr int default_backoff_limit = 6;
constexpr int highest_status = 255;

int completions_of(const Cursor& spec) {
  return replicas_at(spec["completions"], replicas_at(spec["parallelism"], 1, 1), 1);
}

/// A session ends at once for a pod that cannot start, which is what a rule for `ConfigIssue` asks for.
void read_pod_conditions(const Cursor& rule, std::optional<bool>& counts_disruptions) {
  const std::string action = rule["action"].text();
  for (const Cursor& condition : rule["onPodConditions"].items()) {
    const std::string type = condition.require("type").text();
    if (type == "DisruptionTarget" && (action == "Ignore" || action == "Count")) {
      counts_disruptions = counts_disruptions.value_or(action == "Count");
    } else if (type != "ConfigIssue" || action != "FailJob") {
      refuse_if_given(condition, "since it can only ignore or count a DisruptionTarget");
    }
  }
}

void read_failure_policy(const Cursor& policy, RoleSpec& role) {
  policy.allow({"rules"});
  Restart& restart = role.restart;
  std::vector<int> counted_statuses;
  const std::array lists{&restart.fatal_statuses, &restart.final_statuses, &restart.free_statuses, &counted_statuses};
  // The first rule that matches decides.
  std::set<int> decided;
  std::optional<bool> counts_disruptions;
  for (const Cursor& rule : policy["rules"].items()) {
    rule.allow({"action", "name", "onExitCodes", "onPodConditions"});
    std::vector<int>& list = *lists.at(rule.require("action").choice({"FailJob", "FailIndex", "Ignore", "Count"}));
    read_pod_conditions(rule, counts_disruptions);
    const Cursor codes = rule["onExitCodes"];
    if (!codes) continue;
    codes.allow({"containerName", "operator", "values"});
    if (codes["containerName"].text_or(role.main.name) != role.main.name)
      refuse_if_given(codes["containerName"], "since its rules are for a pod's first container");
    const bool are_in = codes.require("operator").choice({"In", "NotIn"}) == 0;
    std::set<int> values;
    for (const Cursor& value : codes.require("values").items()) values.insert(value.integer());
    for (int status = 1; status <= highest_status; ++status) {
      if (values.contains(status) == are_in && decided.insert(status).second) list.push_back(status);
    }
  }
  restart.counts_disruptions = counts_disruptions.value_or(true);
}

void read_limits(const Cursor& spec, RoleSpec& role) {
  const Cursor each = spec["backoffLimitPerIndex"];
  const int limit = count_at(each ? each : spec["backoffLimit"], default_backoff_limit);
  role.restart = {.when = Restart::When::on_failure, .limit = std::min(limit, endless_restarts), .shares_limit = !each};
  if (!each) return;
  role.tolerated_failures = count_at(spec["maxFailedIndexes"], role.replicas);
  if (spec["backoffLimit"] && spec["backoffLimit"].integer() < (std::int64_t{limit} + 1) * role.replicas)
    refuse_if_given(spec["backoffLimit"], "since it counts restarts either for each index or for all");
}

}  // namespace

RoleSpec role_from_job(JobDraft& draft, const std::string& role, const std::string& job, const Cursor& spec,
                       Injection injection, const JobDefaults& defaults) {
  spec.allow({"activeDeadlineSeconds", "backoffLimit", "backoffLimitPerIndex", "completionMode", "completions",
              "managedBy", "manualSelector", "maxFailedIndexes", "parallelism", "podFailurePolicy",
              "podReplacementPolicy", "selector", "successPolicy", "suspend", "template", "ttlSecondsAfterFinished"});
  refuse_other_manager(spec["managedBy"], "kubernetes.io/");
  const bool is_indexed = spec["completionMode"] ? spec["completionMode"].choice({"NonIndexed", "Indexed"}) == 1
                                                 : defaults.completion_mode == "Indexed";
  if (is_indexed && spec["parallelism"] && !spec["completions"])
    spec["completions"].fail("an indexed Job that gives `parallelism` needs this too");
  PodOptions& pod = injection.pod;
  pod.prefix = job;
  if (is_indexed) {
    const Reference index{Reference::Kind::index};
    injection.default_env["JOB_COMPLETION_INDEX"] = pod.replica_labels[completion_index_label] =
        pod.replica_annotations[completion_index_label] = index;
    injection.reach = Injection::Reach::all;
    injection.subdomain = injection.subdomain.value_or("");
  }
  const Cursor pods = spec.require("template");
  RoleSpec made = role_from_template(draft, role, pods, injection);
  made.pod.labels["job-name"] = made.pod.labels[job_name_label] = job;
  // `kubectl get` shows these, and by them a Job would take the pods for its own.
  for (const char* key : {"controller-uid", "batch.kubernetes.io/controller-uid"}) made.pod.labels.erase(key);
  made.replicas = completions_of(spec);
  if (const int at_once = replicas_at(spec["parallelism"], 1, 1); at_once < made.replicas) made.parallelism = at_once;
  read_limits(spec, made);
  read_failure_policy(spec["podFailurePolicy"], made);
  const Cursor policy = pods["spec"]["restartPolicy"];
  if (!policy && defaults.restart_policy.empty()) policy.fail("a Job's pods need this, as Never or OnFailure");
  made.restart.in_place = policy ? policy.choice({"Never", "OnFailure"}) == 1 : defaults.restart_policy == "OnFailure";
  return made;
}

std::int64_t pods_at_once(Field spec) {
  const std::int64_t at_once = spec["parallelism"].integer(1);
  return std::min(at_once, spec["completions"].integer(at_once));
}

void add_host_names(JobDraft& draft, const std::string& job, const Cursor& spec, const std::string& subdomain) {
  if (!draft.place.local || subdomain.empty()) return;
  for (int index = completions_of(spec); index-- > 0;)
    draft.add_replicas_name(replica_name(job, index) + "." + subdomain, spec);
}

}  // namespace muster
