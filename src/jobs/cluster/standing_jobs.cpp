#include "jobs/cluster/standing_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "backend/kubernetes/manifests.hpp"
#include "jobs/cluster/job_logs.hpp"
#include "jobs/cluster/pod_access.hpp"
#include "kinds/common/job_plan.hpp"
#include "kinds/common/standing.hpp"
#include "kinds/registry.hpp"
#include "kinds/sources/submarine.hpp"
#include "kube/queues.hpp"
#include "kube/watch.hpp"
#include "plan/secrets.hpp"

namespace muster {
namespace {
using Pods = std::vector<kube::Pod>;

/// Pods' labels differ between the generations of an operator, so their kind chooses them, and not a selector.
http::Query pods_of_no_session() { return {{"labelSelector", fmt::format("!{}", label::anchor)}}; }

std::vector<JobPod> claim_all(const Kind& kind, const JobObject& job, const Pods& pods) {
  std::vector<JobPod> claimed;
  for (const kube::Pod& pod : pods) {
    if (std::optional<JobPod> own = kind.claim(job, pod)) claimed.push_back(std::move(*own));
  }
  sort_pods(claimed);
  return claimed;
}

Task<Pods> list_pods(kube::Client& client, std::string namespace_name) {
  Pods pods;
  for (const Json& pod : (co_await client.list(kube::pods(std::move(namespace_name)), pods_of_no_session())).items)
    pods.push_back(kube::read_pod(pod));
  co_return pods;
}

/// Gives nothing if they may not be read.
Task<std::optional<Pods>> list_pods_if_allowed(kube::Client& client, std::string namespace_name) {
  try {
    co_return co_await list_pods(client, std::move(namespace_name));
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  co_return std::nullopt;
}

/// The queue's own reason for a job that is queued, as it follows the job's. It may be empty.
Task<std::string> why_queued(kube::Client& client, kube::Meta job) try {
  const std::string& place = job.namespace_name;
  kube::QueueReport report;
  if (!job.labels.contains(kueue_queue)) {
    report = kube::report_on_pod_group(co_await client.look(kube::pod_groups(place).path(job.name)));
  } else if (const std::string version = co_await kube::kueue_version(client); !version.empty()) {
    const Json found = co_await client.look(http::with_query(kube::Collection{version, "workloads", place}.path(),
                                                             {{"labelSelector", "kueue.x-k8s.io/job-uid=" + job.uid}}));
    for (const Field workload : Field(found)["items"].items())
      report = co_await kube::report_on_workload(client, version, workload.json());
  }
  co_return report.why.empty() ? "" : ": " + report.why;
} catch (const Error& error) {
  co_return fmt::format(", which cannot be asked why: {}", error.what());
}

/// Keeps one job's status up to date from watches, and tells `logs` of its pods.
class Following {
 public:
  Following(kube::Client& client, const Kind& kind, JobObject& job, std::function<void(const JobStatus&)> progress)
      : client_(client), kind_(kind), job_(job), uid_(job.meta.uid), progress_(std::move(progress)) {}

  /// Returns once the job has ended or was deleted. The readers of its logs are spawned in `readers`.
  Task<> to_the_end(Scope& readers, JobLogs& logs) {
    const auto pod_changed = [&](const Json& object) {
      const std::optional<JobPod> pod = kind_.claim(job_, kube::read_pod(object));
      if (!pod) return;
      logs.pod_changed(readers, *pod);
      saw({*pod});
    };
    const auto pod_removed = [&](const std::string&, const std::string& uid) {
      if (!seen_.contains(uid)) return;
      logs.pod_removed(uid);
      removed_.insert(uid);
      report();
    };
    const auto pods_listed = [this] {
      pods_listed_.set();
      report();
    };
    const auto job_changed = [this](Field object) {
      deleted_ = kube::meta_of(object).uid != uid_;
      if (!deleted_) job_ = JobObject(object.json());
      report();
      return deleted_;
    };
    const std::string& place = client_.namespace_name();
    co_await with_scope([&](Scope& watches) -> Task<> {
      watches.spawn(
          kube::watch(client_, kube::pods(place), pods_of_no_session(), {pod_changed, pod_removed, pods_listed}));
      watches.spawn(kube::await_object(client_, kind_.in(place), job_.meta.name, job_changed));
      co_await pods_listed_.wait();
      watches.spawn(watch_events());
      watches.spawn(look_now_and_then());
      co_await await_end();
      watches.cancel("the job has ended");
    });
  }

  void saw(const std::vector<JobPod>& pods) {
    for (const JobPod& pod : pods) seen_[pod.uid()] = pod;
    report();
  }

 private:
  void report() {
    if (!pods_listed_.is_set()) return;
    const bool has_ended = kind_.read(job_, nullptr).status.ended.has_value();
    std::vector<JobPod> pods;
    // An operator may delete the pod that has failed before it says that the job has.
    for (const auto& [uid, pod] : seen_) {
      if (has_ended || !removed_.contains(uid)) pods.push_back(pod);
    }
    sort_pods(pods);
    status_ = standing_status(kind_, job_, &pods, clues_, client_.server_time());
    if (status_.phase == Phase::queued) status_.reason += why_queued_;
    if (deleted_ && !has_ended) status_.phase = Phase::deleted;
    if (progress_) progress_(status_);
    changed_.notify();
  }

  /// No watch here tells of the queue, or that the time for a missing Secret has run out.
  Task<> look_now_and_then() {
    while (true) {
      co_await changed_.until([this] { return status_.phase != Phase::running; });
      why_queued_ = status_.phase == Phase::queued ? co_await why_queued(client_, job_.meta) : "";
      report();
      co_await sleep_for(std::chrono::seconds(3));
    }
  }

  Task<> watch_events() {
    const auto changed = [this](const Json& object) {
      const kube::ObjectEvent event = kube::read_event(object);
      if (!seen_.contains(event.uid) && event.uid != uid_) return;
      clues_[event.uid].add(event);
      report();
    };
    try {
      co_await kube::watch(client_, {"v1", "events", client_.namespace_name()}, {}, {.changed = changed});
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
    }
  }

  /// After a success the other ranks get time to finish, as they do in a session.
  Task<> await_end() {
    co_await changed_.until([this] { return deleted_ || status_.ended; });
    if (deleted_ || status_.phase != Phase::succeeded) co_return;
    const auto any = [this](auto holds) {
      return std::any_of(seen_.begin(), seen_.end(),
                         [&](const auto& entry) { return !removed_.contains(entry.first) && holds(entry.second); });
    };
    const auto is_busy = [](const JobPod& pod) { return !pod.serves && !kube::diagnose(pod.pod, pod.main).exit; };
    const Duration patience = any(std::mem_fn(&JobPod::serves)) ? time_for_servers : time_to_finish;
    const Duration since = client_.server_time() - status_.ended.value_or(WallTime());
    if (co_await with_timeout(time_for_servers - since, changed_.until([&] { return !any(is_busy); }))) co_return;
    // A pod that has not begun by now is waiting for a master that is gone, and will never begin.
    const auto still_runs = [&](const JobPod& pod) { return is_busy(pod) && pod.is_under_way(); };
    co_await with_timeout(patience - std::max<Duration>(since, time_for_servers),
                          changed_.until([&] { return !any(still_runs); }));
    const auto finishes_late = [&](const JobPod& pod) { return pod.may_finish_late && still_runs(pod); };
    co_await with_timeout(time_for_late_work - std::max(since, patience),
                          changed_.until([&] { return !any(finishes_late); }));
  }

  kube::Client& client_;
  const Kind& kind_;
  JobObject& job_;
  std::string uid_;
  std::function<void(const JobStatus&)> progress_;
  /// By UID, and with those that have been removed since.
  std::map<std::string, JobPod> seen_;
  std::set<std::string> removed_;
  CluesByUid clues_;
  JobStatus status_;
  std::string why_queued_;
  bool deleted_ = false;
  Latch pods_listed_;
  Notifier changed_;
};

/// The API server binds a Job to its pods by its UID, and refuses a new Job that has this from another.
Json as_submitted(Json object) {
  const Field spec = Field(object)["spec"];
  if (!spec["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"].exists()) return object;
  JsonObject labels;
  for (const char* key :
       {"batch.kubernetes.io/controller-uid", "controller-uid", "batch.kubernetes.io/job-name", "job-name"})
    labels[key] = nullptr;
  const JsonObject unlabelled{{"metadata", JsonObject{{"labels", labels}}}};
  merge_overlay(object, unlabelled);
  merge_overlay(object, JsonObject{{"spec", JsonObject{{"selector", nullptr}, {"template", unlabelled}}}});
  return object;
}

class StandingJob : public ClusterJob {
 public:
  StandingJob(kube::Client& client, const Kind& kind, JobObject job)
      : client_(client), kind_(kind), job_(std::move(job)) {}

  [[nodiscard]] std::string type() const override { return kind_.type; }

  Task<JobStatus> status() override {
    const std::optional<Pods> all = co_await list_pods_if_allowed(client_, client_.namespace_name());
    const std::vector<JobPod> own = claim_all(kind_, job_, all.value_or(Pods()));
    JobEvents events = co_await read_events(client_, own, job_.meta.uid);
    JobStatus status = standing_status(kind_, job_, all ? &own : nullptr, events.clues, client_.server_time());
    if (status.phase == Phase::queued) status.reason += co_await why_queued(client_, job_.meta);
    status.events = std::move(events.shown);
    co_return status;
  }

  [[nodiscard]] std::optional<std::string> spec() const override {
    if (const std::optional<Json> submitted = parse_json(job_.meta.annotation(submarine_spec_annotation)))
      return to_yaml(*submitted);
    Json object = job_.json;
    // The items of a list do not say what they are.
    merge_overlay(object, json_object({{"apiVersion", kind_.group_version}, {"kind", kind_.name}}));
    if (kind_.name.empty()) return std::nullopt;
    return to_yaml(without_secrets(
        object_for(to_node(as_submitted(std::move(object)), 0), job_.meta.name, job_.meta.namespace_name)));
  }

  Task<std::vector<JobPod>> pods() override {
    co_return claim_all(kind_, job_, co_await list_pods(client_, client_.namespace_name()));
  }

  Task<> logs(LogQuery query, LogHandler handle) override {
    const bool follow = query.follow;
    Following following(client_, kind_, job_, query.progress);
    JobLogs logs(client_, std::move(query), std::move(handle));
    co_await with_scope([&](Scope& scope) -> Task<> {
      if (follow) co_await following.to_the_end(scope, logs);
      // The watch may not have told yet of a pod that has only just run.
      const std::vector<JobPod> last = co_await pods();
      for (const JobPod& pod : last) logs.pod_changed(scope, pod);
      following.saw(last);
      logs.finish();
    });
  }

  Task<> remove() override {
    const std::string& place = client_.namespace_name();
    const kube::Meta meta = job_.meta;
    co_await client_.remove(kind_.in(place).path(meta.name), {.uid = meta.uid, .foreground = true});
    co_await kube::await_removal(client_, kind_.in(place), meta.name, meta.uid);
    // Not every operator's pods hold up their owner's deletion.
    for (const JobPod& own : claim_all(kind_, job_, (co_await list_pods_if_allowed(client_, place)).value_or(Pods()))) {
      if (!own.pod.meta.owners.empty())
        co_await kube::await_removal(client_, kube::pods(place), own.pod.meta.name, own.uid());
    }
  }

 private:
  kube::Client& client_;
  const Kind& kind_;
  JobObject job_;
};

using Found = std::vector<std::pair<const Kind*, JobObject>>;

Task<JsonArray> read_kind(kube::Client& client, const Kind& kind, std::string namespace_name, std::string name,
                          bool is_asked_for, kube::Notice notice) {
  http::Query query;
  if (!kind.selector.empty()) query.emplace_back("labelSelector", kind.selector_for(is_asked_for));
  if (!name.empty()) query.emplace_back("fieldSelector", "metadata.name=" + name);
  std::string denial;
  try {
    co_return (co_await client.list(kind.in(namespace_name), query)).items;
  } catch (const kube::ApiError& error) {
    if (error.status != 404 && !error.is_denied()) throw;
    if (error.is_denied()) denial = error.what();
  }
  // The server checks rights before it looks whether it has the kind.
  if (!denial.empty() && kind.selector.empty() && co_await client.serves(kind.in("")))
    notice(fmt::format("{} are left out: {}", kind.plural, denial));
  co_return JsonArray();
}

/// Gives only the objects of that name, unless the name is empty.
Task<Found> read_all(kube::Client& client, std::string namespace_name, std::string name, std::string type,
                     kube::Notice notice) {
  // Objects are told apart by UID, since the cluster can serve one object in two versions.
  std::map<std::string, Found::value_type> found;
  const auto read = [&](const Kind& kind, std::string wanted) -> Task<> {
    for (Json& object : co_await read_kind(client, kind, namespace_name, wanted, !type.empty(), notice)) {
      const JobObject job(std::move(object));
      if (type.empty() && is_part_of_a_job(job.meta)) continue;
      if (wanted == name || shown_name(job.meta, kind.arena_suffix) == name)
        found.try_emplace(job.meta.uid, &kind, job);
    }
  };
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const Kind& kind : all_kinds()) {
      if (!type.empty() && kind.type != type) continue;
      scope.spawn(read(kind, name));
      if (!name.empty() && !kind.arena_suffix.empty()) scope.spawn(read(kind, name + kind.arena_suffix));
    }
    co_return;
  });
  Found all;
  for (auto& entry : found) all.push_back(std::move(entry.second));
  co_return all;
}

}  // namespace

Task<std::vector<JobStatus>> list_standing(kube::Client& client, std::string namespace_name, std::string type,
                                           kube::Notice notice) {
  const Found found = co_await read_all(client, namespace_name, "", std::move(type), notice);
  std::vector<JobStatus> statuses;
  if (found.empty()) co_return statuses;
  const std::optional<Pods> pods = co_await list_pods_if_allowed(client, namespace_name);
  if (!pods) notice("pods may not be listed, so statuses are as the operators give them");
  std::map<std::string, Pods> by_namespace;
  for (const kube::Pod& pod : pods.value_or(Pods())) by_namespace[pod.meta.namespace_name].push_back(pod);
  for (const auto& [kind, job] : found) {
    const std::vector<JobPod> own = claim_all(*kind, job, by_namespace[job.meta.namespace_name]);
    statuses.push_back(standing_status(*kind, job, pods ? &own : nullptr, {}, client.server_time()));
  }
  co_return statuses;
}

Task<ClusterJobs> find_standing(kube::Client& client, std::string name, std::string type, kube::Notice notice) {
  ClusterJobs jobs;
  for (auto& [kind, job] :
       co_await read_all(client, client.namespace_name(), std::move(name), std::move(type), std::move(notice)))
    jobs.push_back(std::make_unique<StandingJob>(client, *kind, std::move(job)));
  co_return jobs;
}

std::unique_ptr<ClusterJob> standing_job(kube::Client& client, const Kind& kind, Json object) {
  return std::make_unique<StandingJob>(client, kind, JobObject(std::move(object)));
}

}  // namespace muster
