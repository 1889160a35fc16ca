#pragma once

// What stays in the cluster of a finished job: a ConfigMap, owned and expired by a podless Job. docs/state.md has the
// format.

#include "drivers/driver.hpp"
#include "jobs/cluster_job.hpp"
#include "logs/tails.hpp"
#include "plan/document.hpp"

namespace muster {

constexpr const char* record_label = "muster/record";
constexpr int cluster_record_version = 1;

constexpr Duration usual_record_ttl = std::chrono::days(7);

/// A session file as its record keeps it.
std::string spec_for_record(const Node& document);

/// Gathers a job's last lines, and writes its record.
class Recorder {
 public:
  /// `spec` is text. A `lifetime` of zero means no record.
  Recorder(std::string spec, Duration lifetime, kube::Notice notice)
      : spec_(std::move(spec)), lifetime_(lifetime), notice_(std::move(notice)) {}

  void hear(const LogLines& lines) { tails_.add(lines); }
  [[nodiscard]] std::vector<std::string> last_lines_of(const std::string& source) const;
  /// Replaces older records of the same name and type. A failure is only a notice.
  Task<> write(kube::Client& client, JsonObject status);

 private:
  Task<> create(kube::Client& client, JsonObject status);

  std::string spec_;
  Duration lifetime_;
  kube::Notice notice_;
  Tails tails_{200, 2000};
};

/// Records a session that has ended, unless it was deleted.
class RecordingDriver : public Driver {
 public:
  /// `client` must outlive it.
  RecordingDriver(kube::Client& client, Recorder recorder) : client_(client), recorder_(std::move(recorder)) {}
  Task<> conclude(Coordinator& coordinator) override;
  void hear(const LogLines& lines) override { recorder_.hear(lines); }

 private:
  kube::Client& client_;
  Recorder recorder_;
};

/// In all namespaces for an empty name. An account that may not list Jobs sees none, and `notice` hears so.
Task<JsonArray> list_records(kube::Client& client, std::string namespace_name, kube::Notice notice);
/// Newest first.
Task<ClusterJobs> find_records(kube::Client& client, std::string name);

}  // namespace muster
