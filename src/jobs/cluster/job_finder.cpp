#include "jobs/cluster/job_finder.hpp"

#include <fmt/core.h>

#include "jobs/cluster/cluster_sessions.hpp"
#include "jobs/cluster/records.hpp"
#include "jobs/cluster/standing_jobs.hpp"

namespace muster {

JobStatus without_its_job(JobStatus record) {
  if (record.has_results(KeptResults::State::waiting)) record.lose_results();
  return record;
}

Task<std::optional<std::string>> JobFinder::missing_namespace() {
  const std::string& name = client_.namespace_name();
  try {
    if (!co_await client_.find(kube::Collection{"v1", "namespaces"}.path(name)))
      co_return fmt::format("the namespace {} does not exist; choose another with -n, or see all with `muster list -A`",
                            name);
  } catch (const kube::ApiError& error) {
    if (error.status != 403) throw;
  }
  co_return std::nullopt;
}

Task<std::string> JobFinder::missing(std::string name) {
  co_return (co_await missing_namespace())
      .value_or(fmt::format(
          "there is no job or session named \"{}\" in the namespace {}; for one on this machine, add --local", name,
          client_.namespace_name()));
}

Task<std::unique_ptr<ClusterJob>> JobFinder::unfinished(std::string name) {
  if (std::unique_ptr<ClusterJob> job = co_await live(name)) co_return job;
  const FinishedRun last = co_await finished(name);
  throw has_ended(last.record ? last.status : co_await here_.get(name));
}

ClusterJobs JobFinder::wanted_among(ClusterJobs jobs) const {
  std::erase_if(jobs, [this](const std::unique_ptr<ClusterJob>& job) {
    return !view_.type.empty() && job->type() != view_.type;
  });
  return jobs;
}

Task<std::unique_ptr<ClusterJob>> JobFinder::live(std::string name, bool thorough) {
  if (!view_.run.empty()) co_return nullptr;
  ClusterJobs found;
  std::exception_ptr denial;
  try {
    found = wanted_among(co_await find_sessions(client_, name, view_.via_kubectl, notice_));
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
    denial = std::current_exception();
  }
  if (found.empty() || thorough) {
    for (std::unique_ptr<ClusterJob>& job : co_await find_standing(client_, name, view_.type, notice_))
      found.push_back(std::move(job));
  }
  if (found.empty() && denial) std::rethrow_exception(denial);
  if (found.size() > 1 && found.front()->type() != found.back()->type()) {
    throw InputError(fmt::format("both a {} and a {} are named \"{}\"; choose with --type", found.front()->type(),
                                 found.back()->type(), name));
  }
  co_return found.empty() ? nullptr : std::move(found.front());
}

Task<FinishedRun> JobFinder::finished(std::string name) {
  FinishedRun last;
  if (ClusterJobs records = wanted_among(co_await find_records(client_, name, view_.run)); !records.empty()) {
    last.record = std::move(records.front());
    last.status = without_its_job(co_await last.record->status());
  }
  std::optional<JobStatus> saved;
  try {
    saved = co_await here_.get(name);
  } catch (const NotFound&) {
    saved.reset();
  }
  if (!saved && !last.record) throw NotFound(co_await missing(name));
  last.ran_here = saved && saved->started >= last.status.started;
  if (saved && saved->started > last.status.started) last.record.reset();
  co_return last;
}

Task<std::optional<Outcome>> JobFinder::last_outcome(std::string name) {
  try {
    const FinishedRun last = co_await finished(name);
    co_return (last.record ? last.status : co_await here_.get(name)).outcome;
  } catch (const NotFound&) {
    co_return std::nullopt;
  }
}

Task<std::unique_ptr<ClusterJob>> JobFinder::record_in_place_of(ClusterJob& job, std::string name) {
  ClusterJobs records = co_await find_records(client_, std::move(name));
  if (records.empty() || !(co_await job.pods()).empty()) co_return nullptr;
  const JobStatus status = co_await job.status();
  if (status.via == "session") co_return nullptr;
  const std::string& uid = status.object.uid;
  for (std::unique_ptr<ClusterJob>& record : records) {
    if ((co_await record->status()).object.uid == uid) co_return std::move(record);
  }
  co_return nullptr;
}

}  // namespace muster
