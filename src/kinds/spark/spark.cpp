// SparkApplication: how its pods are found, and what its status means.

#include <algorithm>

#include "kinds/common/standing.hpp"
#include "kinds/spark/recipe.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

constexpr const char* arena_suffix = "-sparkjob";

Phase phase_of(const std::string& state) {
  using enum Phase;
  static const std::map<std::string, Phase> phases{
      {"", pending},           {"SUBMITTED", pending},        {"PENDING_RERUN", pending},   {"RESUMING", pending},
      {"RUNNING", running},    {"SUCCEEDING", succeeding},    {"FAILING", failing},         {"COMPLETED", succeeded},
      {"FAILED", failed},      {"SUBMISSION_FAILED", failed}, {"INVALIDATING", restarting}, {"SUSPENDING", suspending},
      {"SUSPENDED", suspended}};
  return phases.contains(state) ? phases.at(state) : unknown;
}

bool is_pending(const JobPod& pod) { return pod.pod.phase == "Pending"; }

std::string named_driver(const JobObject& job) { return Field(job.json)["status"]["driverInfo"]["podName"].text(); }

/// The one that the operator names, or else the newest that has started, or else the newest.
const JobPod* driver_among(const JobObject& job, const std::vector<JobPod>& pods) {
  const auto rank = [&](const JobPod& each) {
    return std::tuple(each.role == "driver", each.pod.meta.name == named_driver(job), !is_pending(each),
                      each.pod.meta.created);
  };
  const auto best =
      std::max_element(pods.begin(), pods.end(), [&](const JobPod& a, const JobPod& b) { return rank(a) < rank(b); });
  return best != pods.end() && best->role == "driver" ? &*best : nullptr;
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  const std::string application = pod.meta.label("sparkoperator.k8s.io/app-name");
  const bool from_arena = application.empty() && pod.meta.label("app") == "sparkjob" &&
                          pod.meta.label("release") == shown_name(job.meta, arena_suffix);
  const bool named = application == job.meta.name || pod.meta.name == named_driver(job);
  if (!(named || from_arena) || has_other_owner(job, pod)) return std::nullopt;
  const std::string role = pod.meta.labels.contains("spark-role") ? pod.meta.label("spark-role") : "driver";
  return JobPod{pod, role, static_cast<int>(parse_integer(pod.meta.label("spark-exec-id")).value_or(0)),
                pod.container_or_first("spark-kubernetes-" + role)};
}

Standing read(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field spec = Field(job.json)["spec"];
  const Field said = Field(job.json)["status"];
  const std::string state = said["applicationState"]["state"].text();
  const std::optional<WallTime> submitted = parse_time(said["lastSubmissionAttemptTime"].text());
  const std::int64_t executors = spec["executor"]["instances"].integer(
      parse_integer(spec["sparkConf"]["spark.executor.instances"].text()).value_or(1));
  const auto gpus_of = [&](const char* side) { return spec[side]["gpu"]["quantity"].integer(); };
  Standing standing{{.phase = phase_of(state),
                     .replicas = 1 + executors,
                     .chief = replica_name("driver", 0),
                     .gpus_requested = gpus_of("driver") + (executors * gpus_of("executor")),
                     .active = state == "RUNNING",
                     .state = state,
                     .chief_pod = named_driver(job)},
                    reported_by_operator(said["applicationState"]["errorMessage"].text())};
  JobStatus& status = standing.status;
  if (state.empty() && !submitted) standing.cause = {Code::not_picked_up};
  if (status.phase != Phase::pending && state != "SUBMISSION_FAILED") status.began = submitted;
  // The operator may still try a failed submission again.
  if (state == "COMPLETED" || state == "FAILED")
    status.ended = said["terminationTime"].exists() ? parse_time(said["terminationTime"].text()) : job.meta.created;
  if (pods == nullptr) return standing;

  if (status.phase == Phase::running && std::any_of(pods->begin(), pods->end(), is_pending))
    status.phase = Phase::pending;
  if (const JobPod* driver = driver_among(job, *pods)) {
    status.chief_pod = driver->pod.meta.name;
    status.node = driver->pod.node;
    // The time in a queue is no part of the duration.
    if (status.began && driver->pod.started) status.began = driver->pod.started;
  }
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> spark() {
  return {{.name = "SparkApplication",
           .group_version = "sparkoperator.k8s.io/v1beta2",
           .plural = "sparkapplications",
           .type = "sparkjob",
           .arena_suffix = arena_suffix,
           .plan = plan_spark,
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
