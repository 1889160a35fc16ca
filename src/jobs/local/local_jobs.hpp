#pragma once

#include "jobs/jobs.hpp"
#include "store/runs.hpp"

namespace muster {

/// The sessions whose coordinators run, or ran, on this machine.
class LocalJobs : public Jobs {
 public:
  /// Shows only runs whose record `wanted` accepts.
  LocalJobs(std::string state_folder, std::function<bool(const JobStatus& record)> wanted, kube::Notice notice)
      : state_folder_(std::move(state_folder)), wanted_(std::move(wanted)), notice_(std::move(notice)) {}

  Task<std::vector<JobStatus>> list(bool with_ended) override;
  Task<JobStatus> get(std::string name) override;
  Task<Removed> remove(std::string name) override;
  Task<> logs(std::string name, LogQuery query, LogHandler handle) override;
  Task<Replicas> replicas(std::string name, std::string which) override;

  Task<> scale(std::string name, std::string role, int replicas) override;
  Task<Inspections> inspect(std::string name, agent::Inspect wanted) override;
  Task<> control(std::string name, http::Request request, control::ReplyHandler handle) override;
  Task<JobStatus> fetch(std::string name, std::string to) override;
  Task<> copy_results(std::string name, std::string to) override;
  Task<std::string> spec(std::string name) override;
  Task<std::vector<ClusterEvent>> cluster_events(JobStatus job) override;
  Task<> discard(JobStatus status) override;
  Task<> watch(std::function<void()> changed) override;
  Task<std::string> explain_emptiness(bool filtered) override;
  Task<bool> is_running(std::string name);

 private:
  /// A saved run, with what its record says.
  struct Run : SavedRun {
    JobStatus status;
  };

  Task<std::vector<Run>> runs(std::string name);
  /// Gives the one that runs, or else the newest.
  Task<Run> latest(std::string name);
  /// Throws `NotFound` if it has ended.
  Task<Run> running(std::string name);
  /// The workspaces that wait for the next run.
  Task<std::vector<JobStatus>> idle_work();
  static Task<JobStatus> status_of(Run run);

  std::string state_folder_;
  std::function<bool(const JobStatus& record)> wanted_;
  kube::Notice notice_;
};

/// The sessions that ran with --local, of that type or of any if it is empty. With `run`, only that run is seen.
std::unique_ptr<Jobs> make_local_jobs(std::string state_folder, std::string type, kube::Notice notice,
                                      std::string run = "");

/// Removes ended runs that last wrote more than `age` ago, and folders that killed coordinators left. It blocks.
/// Returns what it has removed, or with `dry_run` what it would remove.
std::vector<std::string> collect_garbage(const std::string& state_folder, Duration age, bool dry_run);

}  // namespace muster
