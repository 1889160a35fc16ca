// Kubernetes' own Job.

#include <fmt/core.h>

#include "kinds/batch/job_role.hpp"
#include "kinds/common/standing.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

constexpr const char* role_name = "worker";
constexpr const char* submitted_label = "muster/submitted";
/// In a Job without `completions` the other pods end by themselves once the work is done, however long that takes.
constexpr std::chrono::days time_for_a_work_queue{365};

/// Reads a list such as `0,2-4`.
std::vector<std::string> replicas_among(const Cursor& at, int replicas) {
  std::vector<std::string> names;
  std::int64_t last = -1;
  for (const std::string& range : split(at.text_or(fmt::format("0-{}", replicas - 1)), ',')) {
    const std::size_t dash = range.find('-');
    const std::int64_t from = parse_integer(range.substr(0, dash)).value_or(-1);
    const std::int64_t to = parse_integer(range.substr(dash + 1)).value_or(-1);
    if (from <= last || to < from || to >= replicas)
      at.fail(fmt::format("expected rising indexes below {}, as in 0,2-4", replicas));
    for (std::int64_t index = from; index <= to; ++index)
      names.push_back(replica_name(role_name, static_cast<int>(index)));
    last = to;
  }
  return names;
}

void recipe(JobDraft& draft, const Cursor& spec) {
  Plan& plan = draft.result.plan;
  const std::string subdomain = spec["template"]["spec"]["subdomain"].text_or("");
  // A Job makes no Service, and leaves that to its author.
  if (subdomain == plan.name) plan.makes_own_service = false;
  add_host_names(draft, plan.name, spec, subdomain);
  RoleSpec& role = plan.roles.emplace_back(role_from_job(draft, role_name, plan.name, spec, {}));
  plan.until = role_name;
  if (!spec["completions"] && role.replicas > 1) {
    plan.until_any = true;
    role.finish_within = time_for_a_work_queue;
  }
  spec["successPolicy"].allow({"rules"});
  for (const Cursor& rule : spec["successPolicy"]["rules"].items()) {
    rule.allow({"succeededCount", "succeededIndexes"});
    Goal& goal = plan.goals.emplace_back(Goal{replicas_among(rule["succeededIndexes"], role.replicas)});
    goal.count = count_at(rule["succeededCount"], static_cast<int>(goal.names.size()), 1);
    if (goal.count > std::ssize(goal.names)) rule["succeededCount"].fail("there are not so many indexes");
  }
  apply_lifetime(draft, spec);
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  if (!pod.meta.is_owned_by(job.meta.uid)) return std::nullopt;
  const std::optional<std::int64_t> index = parse_integer(pod.meta.annotation(completion_index_label));
  if (!index) return unnumbered(pod, role_name, pod.container_or_first(""));
  return JobPod{pod, role_name, static_cast<int>(*index), pod.container_or_first("")};
}

Standing read(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field spec = Field(job.json)["spec"];
  const Field said = Field(job.json)["status"];
  Standing standing{{.began = parse_time(said["startTime"].text())}};
  if (spec["completionMode"].text() == "Indexed") standing.status.chief = replica_name(role_name, 0);
  count_pods(standing.status, spec["template"], pods_at_once(spec));
  standing.status.replicas = spec["completions"].integer(standing.status.replicas);
  if (!settle_by_conditions(
          standing, job, {{Phase::failed, "Failed"}, {Phase::succeeded, "Complete"}, {Phase::suspended, "Suspended"}}))
    settle_by_pods(standing, pods, pods_at_once(spec), said["ready"].integer() + said["succeeded"].integer(),
                   said["startTime"].exists());
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> batch() {
  return {{.name = "Job",
           .group_version = "batch/v1",
           .plural = "jobs",
           .type = "job",
           .selector = submitted_label,
           // Anchors and records are Jobs too.
           .wider_selector = "!muster/kind,!muster/record",
           .marks = {{submitted_label, "true"}},
           .plan = recipe,
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
