// SparkApplication.

#include <algorithm>

#include "jobs/standing_kind.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

std::string phase_of(const std::string& state) {
  static const Labels phases{{"", "Pending"},
                             {"SUBMITTED", "Pending"},
                             {"PENDING_RERUN", "Pending"},
                             {"RESUMING", "Pending"},
                             {"RUNNING", "Running"},
                             {"SUCCEEDING", "Succeeding"},
                             {"FAILING", "Failing"},
                             {"COMPLETED", "Succeeded"},
                             {"FAILED", "Failed"},
                             {"SUBMISSION_FAILED", "Failed"},
                             {"INVALIDATING", "Restarting"},
                             {"SUSPENDING", "Suspending"},
                             {"SUSPENDED", "Suspended"}};
  return phases.contains(state) ? phases.at(state) : "Unknown";
}

bool is_pending(const JobPod& pod) { return Field(pod.object)["status"]["phase"].text() == "Pending"; }

/// The one that the operator names; otherwise the newest that has started, or the newest.
const JobPod* driver_among(Field job, const std::vector<JobPod>& pods) {
  const auto rank = [&](const JobPod& pod) {
    const Field metadata = Field(pod.object)["metadata"];
    return std::tuple(pod.role == "driver", metadata["name"].text() == job["status"]["driverInfo"]["podName"].text(),
                      !is_pending(pod), metadata["creationTimestamp"].text());
  };
  const auto best =
      std::max_element(pods.begin(), pods.end(), [&](const JobPod& a, const JobPod& b) { return rank(a) < rank(b); });
  return best != pods.end() && best->role == "driver" ? &*best : nullptr;
}

}  // namespace

std::optional<JobPod> claim_for_spark(Field job, const Json& pod) {
  const Field labels = Field(pod)["metadata"]["labels"];
  const Field application = labels["sparkoperator.k8s.io/app-name"];
  const bool from_arena =
      !application.exists() && labels["app"].text() == "sparkjob" && labels["release"].text() == shown_name(job);
  const bool named = application.text() == job["metadata"]["name"].text() ||
                     Field(pod)["metadata"]["name"].text() == job["status"]["driverInfo"]["podName"].text();
  if (!(named || from_arena) || has_other_owner(job, pod)) return std::nullopt;
  const std::string role = labels["spark-role"].exists() ? labels["spark-role"].text() : "driver";
  return JobPod{pod, role, static_cast<int>(parse_integer(labels["spark-exec-id"].text()).value_or(0)),
                container_or_first(pod, "spark-kubernetes-" + role)};
}

Standing read_spark(Field job, const std::vector<JobPod>* pods) {
  const Field status = job["status"];
  const Field executor = job["spec"]["executor"];
  const std::string state = status["applicationState"]["state"].text();
  const std::int64_t executors = executor["instances"].integer(
      parse_integer(job["spec"]["sparkConf"]["spark.executor.instances"].text()).value_or(1));
  Standing standing{
      .phase = phase_of(state),
      .reason = status["applicationState"]["errorMessage"].text(),
      .active = state == "RUNNING",
      .replicas = 1 + executors,
      .gpus = job["spec"]["driver"]["gpu"]["quantity"].integer() + (executors * executor["gpu"]["quantity"].integer()),
      .chief = replica_name("driver", 0),
      .more = {{"state", state}, {"chief_pod", status["driverInfo"]["podName"].text()}}};
  if (state.empty() && !status["lastSubmissionAttemptTime"].exists()) standing.reason = not_picked_up;
  if (standing.phase != "Pending" && state != "SUBMISSION_FAILED")
    standing.began = status["lastSubmissionAttemptTime"].text();
  // The operator may still try a failed submission again.
  if (state == "COMPLETED" || state == "FAILED")
    standing.ended =
        (status["terminationTime"].exists() ? status["terminationTime"] : job["metadata"]["creationTimestamp"]).text();
  if (pods == nullptr) return standing;

  if (standing.phase == "Running" && std::any_of(pods->begin(), pods->end(), is_pending)) standing.phase = "Pending";
  if (const JobPod* driver = driver_among(job, *pods)) {
    const Field pod(driver->object);
    standing.more["chief_pod"] = pod["metadata"]["name"].text();
    standing.more["node"] = pod["spec"]["nodeName"].text();
    // The time in a queue is no part of the duration.
    if (!standing.began.empty() && pod["status"]["startTime"].exists())
      standing.began = pod["status"]["startTime"].text();
  }
  return standing;
}

}  // namespace muster
