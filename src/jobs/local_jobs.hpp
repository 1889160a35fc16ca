#pragma once

#include "jobs/jobs.hpp"
#include "store/runs.hpp"

namespace muster {

/// The sessions whose coordinators run, or ran, on this machine.
class LocalJobs : public Jobs {
 public:
  /// Shows only runs whose record `wanted` accepts.
  LocalJobs(std::string state_folder, std::function<bool(Field record)> wanted, kube::Notice notice)
      : state_folder_(std::move(state_folder)), wanted_(std::move(wanted)), notice_(std::move(notice)) {}

  Task<JsonArray> list(bool with_ended) override;
  Task<Json> get(std::string name) override;
  Task<> remove(std::string name) override;
  Task<> logs(std::string name, LogQuery query, LogHandler handle) override;
  Task<Replicas> replicas(std::string name, std::string which) override;

  Task<> scale(std::string name, std::string role, int replicas) override;
  Task<> discard(Json status) override;
  Task<> watch(std::function<void()> changed) override;
  Task<bool> is_running(std::string name);

 private:
  Task<std::vector<SavedRun>> runs(std::string name);
  /// The one that runs, or else the newest.
  Task<SavedRun> latest(std::string name);

  std::string state_folder_;
  std::function<bool(Field record)> wanted_;
  kube::Notice notice_;
};

/// Removes ended runs that last wrote more than `age` ago, and folders that killed coordinators left. It blocks.
/// Returns what it removed, or with `dry_run` what it would.
std::vector<std::string> collect_garbage(const std::string& state_folder, Duration age, bool dry_run);

}  // namespace muster
