#include "jobs/standing_kind.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/status.hpp"
#include "recipes/jobs/kinds.hpp"
#include "recipes/jobs/submarine.hpp"
#include "recipes/mars/cupid.hpp"
#include "recipes/notebooks/notebook.hpp"
#include "session/report.hpp"

namespace muster {
namespace {

/// The first program to have failed, since the others often fail because of it.
Outcome outcome_of(const Standing& standing, const std::vector<JobPod>& pods) {
  if (standing.phase == "Succeeded")
    return {.source = standing.chief, .reason = standing.reason.empty() ? "it has succeeded" : standing.reason};
  Outcome outcome{.cause = Outcome::Cause::failed,
                  .status = 1,
                  .reason = standing.reason.empty() ? "it has failed" : standing.reason};
  if (standing.past_deadline) {
    outcome.status = status_past_deadline;
    return outcome;
  }
  std::string earliest;
  for (const JobPod& pod : pods) {
    const Field container = Field(pod.object)["status"]["containerStatuses"].find("name", pod.main);
    const Field end = container[container["state"]["terminated"].exists() ? "state" : "lastState"]["terminated"];
    const bool stopped = Field(pod.object)["metadata"]["deletionTimestamp"].exists() && end["exitCode"].integer() > 128;
    if (end["exitCode"].integer() == 0 || stopped || (!earliest.empty() && earliest <= end["finishedAt"].text()))
      continue;
    earliest = end["finishedAt"].text();
    const std::optional<Exit> told = kube::diagnose(pod.object, pod.main).exit;
    const Exit exit = told && !told->ok() && told->kind != Exit::Kind::disrupted
                          ? *told
                          : Exit::exited(static_cast<int>(end["exitCode"].integer()));
    outcome = {Outcome::Cause::failed, exit.status, pod.name(),
               fmt::format("{} {}; {}", pod.name(), exit.reason, standing.reason), exit.hint};
  }
  return outcome;
}

}  // namespace

const std::vector<StandingKind>& standing_kinds() {
  static const std::vector<StandingKind> kinds = [] {
    std::vector<StandingKind> all;
    for (const JobKind& kind : job_kinds) {
      const bool spark = kind.family == JobKind::Family::spark;
      all.push_back({std::string(kind.type), std::string(kind.group_version), std::string(kind.plural), "",
                     spark ? claim_for_spark : claim_for_training, spark ? read_spark : read_training});
    }
    all.push_back({"notebook", "kubeflow.org/v1", "notebooks", "", claim_for_notebook, read_notebook});
    all.push_back({"notebook", "apps/v1", "statefulsets", own_notebook_selector, claim_for_notebook, read_notebook});
    all.push_back({"mars", "v1", "replicationcontrollers",
                   fmt::format("{}={}", mars::service_type_label, mars::controller_name("scheduler")), claim_for_cupid,
                   read_cupid});
    return all;
  }();
  return kinds;
}

std::string shown_name(Field job) {
  const std::string release = job["metadata"]["labels"]["release"].text();
  const std::string name = job["metadata"]["name"].text();
  return name == release + "-sparkjob" ? release : name;
}

bool has_other_owner(Field job, Field pod) {
  const std::vector<Field> owners = pod["metadata"]["ownerReferences"].items();
  return std::any_of(owners.begin(), owners.end(), [&](Field owner) {
    const bool is_a_job = std::any_of(job_kinds.begin(), job_kinds.end(),
                                      [&](const JobKind& kind) { return kind.name == owner["kind"].text(); });
    return is_a_job && owner["uid"].text() != job["metadata"]["uid"].text();
  });
}

std::string container_or_first(Field pod, std::string_view wanted) {
  const std::vector<Field> containers = pod["spec"]["containers"].items();
  return pod["spec"]["containers"].find("name", wanted).exists() || containers.empty() ? std::string(wanted)
                                                                                       : containers[0]["name"].text();
}

bool is_under_way(const JobPod& pod) {
  const Field status = Field(pod.object)["status"];
  const Field container = status["containerStatuses"].find("name", pod.main);
  if (!container.exists()) return status["phase"].text() == "Running" || status["phase"].text() == "Succeeded";
  return container["state"]["running"].exists() || container["state"]["terminated"]["exitCode"].integer(1) == 0;
}

JsonObject standing_status(const StandingKind& kind, Field job, const std::vector<JobPod>* pods,
                           const Warnings& warnings, WallTime now) {
  const Field metadata = job["metadata"];
  Standing standing = kind.read(job, pods);
  const std::vector<JobPod> none;
  const std::vector<JobPod>& known = pods == nullptr ? none : *pods;
  JsonObject status{{"name", shown_name(job)},
                    {"namespace", metadata["namespace"].text()},
                    {"backend", "kubernetes"},
                    {"type", kind.type},
                    {"via", "operator"},
                    {"uid", metadata["uid"].text()},
                    {"object", kind.in(metadata["namespace"].text()).path(metadata["name"].text())},
                    {"phase", metadata["deletionTimestamp"].exists() ? "Stopping" : standing.phase},
                    {"reason", standing.reason},
                    {"ready", std::count_if(known.begin(), known.end(), is_under_way)},
                    {"replicas", standing.replicas},
                    {"started", metadata["creationTimestamp"].text()},
                    {"chief", standing.chief},
                    {"gpus_requested", standing.gpus}};
  status["active"] = standing.active;
  if (metadata["annotations"][submarine_spec_annotation].exists())
    status["submarine_spec"] = metadata["annotations"][submarine_spec_annotation].text();
  if (!standing.began.empty()) status["began"] = standing.began;
  if (!standing.ended.empty()) {
    status["ended"] = standing.ended;
    status["outcome"] = to_json(outcome_of(standing, known));
  }
  for (const auto& entry : standing.more) status[entry.key()] = entry.value();
  // Such as a quota that keeps its pods from being made.
  if (const auto own = warnings.find(metadata["uid"].text());
      own != warnings.end() && standing.phase == "Pending" && !standing.reason.empty()) {
    status["reason"] = fmt::format("{}: {}", standing.reason, own->second.message);
  }
  add_members(status, known, warnings);
  complete_status(status, now);
  return status;
}

}  // namespace muster
