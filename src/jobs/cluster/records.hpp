#pragma once

// What stays in the cluster of a finished job: a ConfigMap, which a podless Job owns and expires. docs/state.md has the
// format.

#include "backend/kubernetes/admission.hpp"
#include "backend/kubernetes/manifests.hpp"
#include "drivers/driver.hpp"
#include "jobs/cluster/cluster_job.hpp"
#include "jobs/cluster/log_recorder.hpp"

namespace muster {

constexpr int cluster_record_version = 1;
/// The route of the control API that gives a running job's `spec`.
constexpr const char* spec_route = "/v1/spec";

constexpr Duration usual_record_ttl = std::chrono::days(7);

/// What a job's record needs besides its status and its lines.
struct RecordSettings {
  /// What the user has submitted, as YAML and without secrets.
  std::string spec;
  /// Zero means that there is to be no record.
  Duration lifetime{};
  /// A session's record takes this from the plan instead.
  Likeness likeness;
};

/// A few earlier records of the same name and type stay, and the rest go. A failure is only told to `notice`.
Task<> write_record(kube::Client& client, RecordSettings settings, JobStatus status, LogRecorder lines,
                    kube::Notice notice);

/// Records a session that has ended, unless it was deleted.
class RecordingDriver : public Driver {
 public:
  /// `client` must outlive it. With the anchor's UID, readers can tell which run the record is of.
  RecordingDriver(kube::Client& client, RecordSettings settings, kube::Notice notice, std::string anchor_uid = "")
      : client_(client),
        settings_(std::move(settings)),
        notice_(std::move(notice)),
        anchor_uid_(std::move(anchor_uid)) {}
  Task<> before_release(Coordinator& coordinator) override;
  void before_run(Coordinator& coordinator, control::Server&) override {
    coordinator.journal().hear_earlier = [this](const LogLines& lines) {
      has_earlier_lines_ = true;
      hear(lines);
    };
  }
  void hear(const LogLines& lines) override { lines_.hear(lines); }
  void on_event(const Event& event) override { lines_.hear(event); }
  /// Answers `spec_route`.
  Task<std::optional<JsonObject>> route(Coordinator& coordinator, const http::Request& request) override;

 protected:
  /// Whether a predecessor has recorded this run already, and has taken its log with it.
  Task<bool> is_recorded_without_log(Coordinator& coordinator);

 private:
  kube::Client& client_;
  RecordSettings settings_;
  kube::Notice notice_;
  std::string anchor_uid_;
  LogRecorder lines_;
  bool has_earlier_lines_ = false;
};

/// An empty namespace stands for all of them. An account that may not list Jobs sees none, and `notice` hears of that.
Task<std::vector<JobStatus>> list_records(kube::Client& client, std::string namespace_name, kube::Notice notice);
/// The newest comes first. With `run`, it gives only the record of that run.
Task<ClusterJobs> find_records(kube::Client& client, std::string name, std::string run = "");

}  // namespace muster
