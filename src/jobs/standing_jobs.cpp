#include "jobs/standing_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/job_logs.hpp"
#include "kube/watch.hpp"
#include "recipes/jobs/job_plan.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// Pods' labels differ between operators' generations, so the choice is made here and not by the server.
http::Query other_peoples_pods() { return {{"labelSelector", fmt::format("!{}", label::anchor)}}; }

std::vector<JobPod> claim_all(const StandingKind& kind, Field job, const JsonArray& pods) {
  std::vector<JobPod> claimed;
  for (const Json& pod : pods) {
    if (Field(pod)["metadata"]["namespace"].text() != job["metadata"]["namespace"].text()) continue;
    if (std::optional<JobPod> own = kind.claim(job, pod)) claimed.push_back(std::move(*own));
  }
  sort_pods(claimed);
  return claimed;
}

/// Nothing if they may not be read.
Task<std::optional<JsonArray>> read_pods(kube::Client& client, std::string namespace_name) {
  try {
    co_return std::optional<JsonArray>(
        std::in_place, (co_await client.list(kube::pods(std::move(namespace_name)), other_peoples_pods())).items);
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  co_return std::nullopt;
}

class StandingJob : public ClusterJob {
 public:
  StandingJob(kube::Client& client, const StandingKind& kind, Json object)
      : client_(client),
        kind_(kind),
        object_(std::move(object)),
        name_(Field(object_)["metadata"]["name"].text()),
        uid_(Field(object_)["metadata"]["uid"].text()) {}

  [[nodiscard]] std::string type() const override { return kind_.type; }

  Task<JsonObject> status() override {
    const std::optional<JsonArray> all = co_await read_pods(client_, client_.namespace_name());
    const std::vector<JobPod> own = claim_all(kind_, object_, all.value_or(JsonArray()));
    JobEvents events = co_await read_events(client_, own, uid_);
    JsonObject status = standing_status(kind_, object_, all ? &own : nullptr, events.warnings, client_.server_time());
    status["events"] = std::move(events.shown);
    co_return status;
  }

  Task<std::vector<JobPod>> pods() override {
    const kube::Listing all = co_await client_.list(kube::pods(client_.namespace_name()), other_peoples_pods());
    co_return claim_all(kind_, object_, all.items);
  }

  Task<> logs(LogQuery query, LogHandler handle) override {
    const bool follow = query.follow;
    progress_ = query.progress;
    JobLogs logs(client_, std::move(query), std::move(handle));
    co_await with_scope([&](Scope& scope) -> Task<> {
      if (follow) co_await follow_to_the_end(scope, logs);
      // The watch may not have told yet of a pod that has only just run.
      for (const JobPod& pod : co_await pods()) {
        logs.pod_changed(scope, pod);
        seen_[pod.uid()] = pod;
      }
      report();
      logs.finish();
    });
  }

  Task<> remove() override {
    co_await client_.remove(collection().path(name_), {.uid = uid_, .foreground = true});
    co_await await_removal(client_, collection(), name_, uid_);
    // Not every operator's pods hold their owner's deletion up.
    for (const JobPod& pod :
         claim_all(kind_, object_, (co_await read_pods(client_, client_.namespace_name())).value_or(JsonArray()))) {
      if (!Field(pod.object)["metadata"]["ownerReferences"].exists()) continue;
      co_await await_removal(client_, kube::pods(client_.namespace_name()), pod.container("").pod, pod.uid());
    }
  }

 private:
  [[nodiscard]] kube::Collection collection() const { return kind_.in(client_.namespace_name()); }

  void report() {
    if (!pods_listed_.is_set()) return;
    const bool has_ended = !kind_.read(object_, nullptr).ended.empty();
    std::vector<JobPod> pods;
    // An operator may delete the pod that has failed before it says that the job has.
    for (const auto& [uid, pod] : seen_) {
      if (has_ended || !removed_.contains(uid)) pods.push_back(pod);
    }
    sort_pods(pods);
    status_ = standing_status(kind_, object_, &pods, warnings_, client_.server_time());
    if (deleted_ && !has_ended) status_["phase"] = "Deleted";
    if (progress_) progress_(status_);
    changed_.notify();
  }

  Task<> watch_warnings() {
    const auto changed = [this](const Json& event) {
      const std::string uid = Field(event)["involvedObject"]["uid"].text();
      if (!seen_.contains(uid) && uid != uid_) return;
      warnings_[uid] = kube::read_warning(event);
      report();
    };
    try {
      co_await kube::watch(client_, {"v1", "events", client_.namespace_name()}, {{"fieldSelector", "type=Warning"}},
                           {.changed = changed});
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
    }
  }

  /// After a success the other ranks get time to finish, as in a session. Servers never do.
  Task<> await_end() {
    co_await changed_.until([this] { return deleted_ || status_.contains("ended"); });
    if (deleted_ || status_["phase"] != "Succeeded" || kind_.type == "mpijob") co_return;
    const auto any = [this](auto holds) {
      return std::any_of(seen_.begin(), seen_.end(),
                         [&](const auto& entry) { return !removed_.contains(entry.first) && holds(entry.second); });
    };
    const auto is_busy = [](const JobPod& pod) {
      return pod.role != "ps" && !kube::diagnose(pod.object, pod.main).exit;
    };
    const Duration patience =
        any([](const JobPod& pod) { return pod.role == "ps"; }) ? time_for_servers : time_to_finish;
    const Duration since = client_.server_time() - parse_time(Field(status_["ended"]).text()).value_or(WallTime());
    if (co_await with_timeout(time_for_servers - since, changed_.until([&] { return !any(is_busy); }))) co_return;
    // One that has not begun by now waits for a master that is gone.
    const auto still_runs = [&](const JobPod& pod) { return is_busy(pod) && is_under_way(pod); };
    co_await with_timeout(patience - std::max<Duration>(since, time_for_servers),
                          changed_.until([&] { return !any(still_runs); }));
  }

  Task<> follow_to_the_end(Scope& readers, JobLogs& logs) {
    const kube::WatchHandlers of_pods{.changed =
                                          [&](const Json& object) {
                                            const std::optional<JobPod> pod = kind_.claim(object_, object);
                                            if (!pod) return;
                                            logs.pod_changed(readers, *pod);
                                            seen_[pod->uid()] = *pod;
                                            report();
                                          },
                                      .removed =
                                          [&](const std::string&, const std::string& uid) {
                                            if (!seen_.contains(uid)) return;
                                            logs.pod_removed(uid);
                                            removed_.insert(uid);
                                            report();
                                          },
                                      .listed =
                                          [&] {
                                            pods_listed_.set();
                                            report();
                                          }};
    bool present = false;
    const auto check = [&] {
      deleted_ = !present;
      report();
    };
    const kube::WatchHandlers of_job{.changed =
                                         [&](const Json& object) {
                                           present = Field(object)["metadata"]["uid"].text() == uid_;
                                           if (present) object_ = object;
                                           check();
                                         },
                                     .removed =
                                         [&](const std::string&, const std::string&) {
                                           present = false;
                                           check();
                                         },
                                     .listed = check};
    co_await with_scope([&](Scope& watches) -> Task<> {
      watches.spawn(kube::watch(client_, kube::pods(client_.namespace_name()), other_peoples_pods(), of_pods));
      watches.spawn(kube::watch(client_, collection(), {{"fieldSelector", "metadata.name=" + name_}}, of_job));
      co_await pods_listed_.wait();
      watches.spawn(watch_warnings());
      co_await await_end();
      watches.cancel("the job has ended");
    });
  }

  kube::Client& client_;
  const StandingKind& kind_;
  Json object_;
  std::string name_;
  std::string uid_;

  // While it is followed.
  std::function<void(const JsonObject&)> progress_;
  std::map<std::string, JobPod> seen_;
  std::set<std::string> removed_;
  Warnings warnings_;
  JsonObject status_;
  bool deleted_ = false;
  Latch pods_listed_;
  Notifier changed_;
};

using Found = std::vector<std::pair<const StandingKind*, Json>>;

Task<JsonArray> read_kind(kube::Client& client, const StandingKind& kind, std::string namespace_name, std::string name,
                          kube::Notice notice) {
  http::Query query;
  if (!kind.selector.empty()) query.emplace_back("labelSelector", kind.selector);
  if (!name.empty()) query.emplace_back("fieldSelector", "metadata.name=" + name);
  std::string denial;
  try {
    co_return (co_await client.list(kind.in(namespace_name), query)).items;
  } catch (const kube::ApiError& error) {
    if (error.status != 404 && !error.is_denied()) throw;
    if (error.is_denied()) denial = error.what();
  }
  // Rights are checked before the server looks whether it has the kind.
  if (!denial.empty() && kind.selector.empty() && co_await client.serves(kind.in("")))
    notice(fmt::format("{} are left out: {}", kind.plural, denial));
  co_return JsonArray();
}

/// Of one name, unless that is empty.
Task<Found> read_all(kube::Client& client, std::string namespace_name, std::string name, std::string type,
                     kube::Notice notice) {
  // By UID, since one object can be served in two versions.
  std::map<std::string, Found::value_type> found;
  const auto read = [&](const StandingKind& kind, std::string wanted) -> Task<> {
    for (Json& object : co_await read_kind(client, kind, namespace_name, wanted, notice)) {
      const std::string uid = Field(object)["metadata"]["uid"].text();
      if (wanted == name || shown_name(object) == name) found.try_emplace(uid, &kind, std::move(object));
    }
  };
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const StandingKind& kind : standing_kinds()) {
      if (!type.empty() && kind.type != type) continue;
      scope.spawn(read(kind, name));
      if (!name.empty() && kind.type == "sparkjob") scope.spawn(read(kind, name + "-sparkjob"));
    }
    co_return;
  });
  Found all;
  for (auto& entry : found) all.push_back(std::move(entry.second));
  co_return all;
}

}  // namespace

Task<JsonArray> list_standing(kube::Client& client, std::string namespace_name, std::string type, kube::Notice notice) {
  const Found found = co_await read_all(client, namespace_name, "", std::move(type), notice);
  JsonArray statuses;
  if (found.empty()) co_return statuses;
  const std::optional<JsonArray> pods = co_await read_pods(client, namespace_name);
  if (!pods) notice("pods may not be listed, so statuses are as the operators give them");
  std::map<std::string, JsonArray> by_namespace;
  for (const Json& pod : pods.value_or(JsonArray()))
    by_namespace[Field(pod)["metadata"]["namespace"].text()].push_back(pod);
  for (const auto& [kind, object] : found) {
    const std::vector<JobPod> own =
        claim_all(*kind, object, by_namespace[Field(object)["metadata"]["namespace"].text()]);
    statuses.emplace_back(standing_status(*kind, object, pods ? &own : nullptr, {}, client.server_time()));
  }
  co_return statuses;
}

Task<ClusterJobs> find_standing(kube::Client& client, std::string name, std::string type, kube::Notice notice) {
  ClusterJobs jobs;
  for (auto& [kind, object] :
       co_await read_all(client, client.namespace_name(), std::move(name), std::move(type), std::move(notice))) {
    jobs.push_back(standing_job(client, *kind, std::move(object)));
  }
  co_return jobs;
}

std::unique_ptr<ClusterJob> standing_job(kube::Client& client, const StandingKind& kind, Json object) {
  return std::make_unique<StandingJob>(client, kind, std::move(object));
}

}  // namespace muster
