#include "jobs/cluster/cluster_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "backend/kubernetes/anchor_object.hpp"
#include "jobs/cluster/cluster_sessions.hpp"
#include "jobs/cluster/job_finder.hpp"
#include "jobs/cluster/pod_access.hpp"
#include "jobs/cluster/records.hpp"
#include "jobs/cluster/standing_jobs.hpp"
#include "jobs/detached/fetch.hpp"
#include "jobs/inspect/replicas.hpp"
#include "jobs/local/local_jobs.hpp"
#include "jobs/notebooks/notebooks.hpp"
#include "kinds/registry.hpp"
#include "kube/watch.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

class AllJobs : public Jobs {
 public:
  AllJobs(std::unique_ptr<kube::Client> own, kube::Client& client, ClusterView view, kube::Notice notice)
      : notice_([this, notice = std::move(notice)](const std::string& text) {
          if (told_.insert(text).second) notice(text);
        }),
        own_client_(std::move(own)),
        client_(client),
        view_(std::move(view)),
        here_(
            view_.state_folder,
            [this](const JobStatus& record) {
              return record.server == client_.config().server.text() && record.has_type(view_.type) &&
                     (view_.run.empty() || record.run() == view_.run) &&
                     (view_.all_namespaces || record.namespace_name == client_.namespace_name());
            },
            notice_),
        find_(client_, view_, here_, notice_) {}

  Task<std::vector<JobStatus>> list(bool with_ended) override {
    std::vector<JobStatus> statuses = co_await list_standing(client_, listed_namespace(), view_.type, notice_);
    try {
      for (JobStatus& status : co_await list_sessions(client_, listed_namespace()))
        statuses.push_back(std::move(status));
    } catch (const kube::ApiError& error) {
      if (!error.is_denied() || statuses.empty()) throw;
      notice_(fmt::format("sessions are left out: {}", error.what()));
    }
    // A job hides the records of its name and type unless ended ones are wanted, and a record hides the copy that this
    // machine has of that run.
    std::map<std::tuple<std::string, std::string, std::string>, std::size_t> jobs;
    std::set<std::tuple<std::string, std::string, std::optional<WallTime>>> runs;
    for (std::size_t at = 0; at < statuses.size(); ++at)
      jobs.emplace(std::tuple(statuses[at].namespace_name, statuses[at].name, statuses[at].type), at);
    for (JobStatus& record : co_await list_records(client_, listed_namespace(), notice_)) {
      const auto [job, is_new] =
          jobs.emplace(std::tuple(record.namespace_name, record.name, record.type), statuses.size());
      if (!is_new) take_outcome_from(record, statuses.at(job->second));
      const bool is_earlier_run =
          !is_new && (record.object.uid.empty() || record.object.uid != statuses.at(job->second).object.uid);
      if (!is_new && !(with_ended && is_earlier_run)) continue;
      runs.emplace(record.namespace_name, record.name, record.started);
      statuses.push_back(without_its_job(std::move(record)));
    }
    for (JobStatus& saved : with_ended ? co_await here_.list(true) : std::vector<JobStatus>()) {
      if (saved.ended && runs.emplace(saved.namespace_name, saved.name, saved.started).second)
        statuses.push_back(std::move(saved));
    }
    std::erase_if(statuses, [this](const JobStatus& status) { return !status.has_type(view_.type); });
    std::sort(statuses.begin(), statuses.end(), [](const JobStatus& a, const JobStatus& b) {
      return std::tie(a.namespace_name, a.name, a.started, a.type) <
             std::tie(b.namespace_name, b.name, b.started, b.type);
    });
    co_return statuses;
  }

  Task<JobStatus> get(std::string name) override {
    if (co_await here_.is_running(name)) {
      JobStatus status = co_await here_.get(name);
      co_await with_timeout(2s, add_what_the_cluster_knows(status));
      co_return status;
    }
    if (const std::unique_ptr<ClusterJob> job = co_await find_.live(name)) {
      JobStatus status = co_await job->status();
      for (const std::unique_ptr<ClusterJob>& record :
           status.ended ? co_await find_records(client_, name) : ClusterJobs())
        take_outcome_from(co_await record->status(), status);
      if (status.phase == Phase::idle) status.outcome = co_await find_.last_outcome(name);
      co_return status;
    }
    const FinishedRun finished = co_await find_.finished(name);
    co_return finished.record ? finished.status : co_await here_.get(name);
  }

  Task<Removed> remove(std::string name) override {
    // The coordinator is asked to stop, so that it can collect results and drain logs first.
    const std::unique_ptr<ClusterJob> job = co_await find_.live(name, true);
    bool found = co_await here_.is_running(name);
    if (found) co_await here_.remove(name);
    std::string type = view_.type;
    if (job) {
      type = job->type();
      const bool ends_only_pods = !found && job->is_idle();
      found = true;
      co_await remove_in_time(*job, name);
      if (ends_only_pods) co_return Removed::only_idle_replicas;
    }
    for (const std::unique_ptr<ClusterJob>& record : co_await find_records(client_, name)) {
      if (!type.empty() && record->type() != type) continue;
      found = true;
      if (job && (co_await record->status()).has_results(KeptResults::State::waiting))
        notice_(fmt::format("the results of {} had not been fetched, and have been discarded", name));
      co_await record->remove();
    }
    if (type == notebook_type || (!found && type.empty()))
      found = (co_await remove_notebook_remains(client_, name, false)).any || found;
    if (!found) throw NotFound(co_await find_.missing(name));
    co_await here_.discard({.name = name, .type = type, .started = std::chrono::system_clock::now()});
    co_return Removed::all;
  }

  Task<> discard(JobStatus status) override {
    const ObjectRef target = status.record.value_or(status.object);
    co_await client_.remove(target.path, {.uid = target.uid, .foreground = true});
    // The object stays until the garbage collector has dealt with what it owns, and `list` shows it until then.
    for (const Kind& kind : all_kinds()) {
      const kube::Collection collection = kind.in(status.namespace_name);
      const std::string name = target.path.substr(target.path.rfind('/') + 1);
      if (collection.path(name) != target.path) continue;
      if (!co_await with_timeout(std::chrono::minutes(1), kube::await_removal(client_, collection, name, target.uid)))
        notice_(status.name + " is deleted, but the cluster has not removed it after a minute");
    }
    // The job that was just removed may have hidden a record of the same name, which has to go too.
    for (const JobStatus& each : co_await list_records(client_, status.namespace_name, notice_)) {
      const bool is_earlier =
          status.record && each.name == status.name && each.type == status.type && each.started <= status.started;
      if ((each.object.uid == target.uid || is_earlier) && each.record)
        co_await client_.remove(each.record->path, {.uid = each.record->uid});
    }
  }

  Task<> watch(std::function<void()> changed) override {
    const kube::WatchHandlers handlers{.changed = [&](const Json&) { changed(); },
                                       .removed = [&](const std::string&, const std::string&) { changed(); },
                                       .listed = changed};
    const auto follow = [&](kube::Collection collection, std::string selector) -> Task<> {
      try {
        co_await kube::watch(client_, std::move(collection), {{"labelSelector", std::move(selector)}}, handlers);
      } catch (const kube::ApiError& error) {
        if (error.status != 404 && !error.is_denied()) throw;
      }
    };
    co_await with_scope([&](Scope& scope) {
      for (const bool jobs : {true, false})
        scope.spawn(follow(anchors(jobs, listed_namespace()), fmt::format("{}=anchor", label::kind)));
      scope.spawn(follow(anchors(true, listed_namespace()), record_label));
      scope.spawn(follow(kube::pods(listed_namespace()), ""));
      for (const Kind& kind : all_kinds())
        scope.spawn(follow(kind.in(listed_namespace()), kind.selector_for(kind.type == view_.type)));
      return forever();
    });
  }

  Task<> logs(std::string name, LogQuery query, LogHandler handle) override {
    if (co_await here_.is_running(name)) co_return co_await here_.logs(name, std::move(query), std::move(handle));
    if (const std::unique_ptr<ClusterJob> job = co_await find_.live(name)) {
      const std::unique_ptr<ClusterJob> record = co_await find_.record_in_place_of(*job, name);
      try {
        co_return co_await (record ? record : job)->logs(query, handle);
      } catch (const NotFound&) {
        trace(name + " has just ended");
      }
    }
    FinishedRun finished = co_await find_.finished(name);
    if (!finished.ran_here && finished.status.has_results(KeptResults::State::stored) && view_.choice) {
      try {
        co_await fetch_stored(fetch_of(finished.status, ""));
        finished = co_await find_.finished(name);
      } catch (const Error& error) {
        notice_(fmt::format("these are only the lines of the job's record, since {}", error.what()));
      }
    }
    co_await (finished.ran_here ? here_.logs(name, std::move(query), std::move(handle))
                                : finished.record->logs(std::move(query), std::move(handle)));
  }

  Task<> scale(std::string name, std::string role, int replicas) override {
    if (co_await here_.is_running(name)) co_return co_await here_.scale(name, std::move(role), replicas);
    co_await (co_await coordinator_of(name, "scaled")).scale(name, std::move(role), replicas);
  }

  Task<Inspections> inspect(std::string name, agent::Inspect wanted) override {
    try {
      if (co_await here_.is_running(name)) co_return co_await here_.inspect(name, wanted);
    } catch (const Error& error) {
      trace(fmt::format("the coordinator of {} cannot be asked: {}", name, error.what()));
    }
    std::vector<JobPod> pods = co_await pods_of_running(name, "");
    if (const auto found = std::find_if(pods.begin(), pods.end(), is_coordinator); found != pods.end()) {
      detached::RemoteCoordinator coordinator(client_, *found, view_.via_kubectl);
      if (std::optional<Inspections> all = co_await coordinator.inspect(wanted)) co_return std::move(*all);
    }
    // Only an agent that runs the program knows of its silence.
    if (!wanted.wants_stacks && !wanted.wants_usage)
      std::erase_if(pods, [](const JobPod& each) { return each.pod.meta.annotation(agent_annotation) != "resident"; });
    const Replicas each = replicas_among(client_, pods, name, "", view_.via_kubectl);
    co_return co_await inspect_each(each, wanted);
  }

  Task<> control(std::string name, http::Request request, control::ReplyHandler handle) override {
    if (co_await here_.is_running(name)) co_return co_await here_.control(name, std::move(request), std::move(handle));
    co_await (co_await coordinator_of(name, "controlled")).control(std::move(request), std::move(handle));
  }

  Task<JobStatus> fetch(std::string name, std::string to) override {
    using State = KeptResults::State;
    const JobStatus status = co_await get(name);
    if (!status.ended) {
      throw Error(
          fmt::format("{0} has not ended yet ({1}); `muster logs {2} -f` waits for that, and `muster cp` copies from a "
                      "running replica",
                      name, phase_name(status.phase), status.as_argument()));
    }
    if (!status.results)
      throw Error(name +
                  " has kept no results; only a detached job with `collect`, --keep-results or --store keeps them");
    if (status.has_results(State::stored) && view_.choice) {
      co_await fetch_stored(fetch_of(status, std::move(to)));
    } else if (status.has_results(State::waiting)) {
      const std::unique_ptr<ClusterJob> job = co_await find_.unfinished(name);
      co_await detached::fetch_from_pod(co_await coordinator_of(name, "fetched"), fetch_of(status, std::move(to)));
      co_await remove_in_time(*job, name);
    } else {
      throw Error(fmt::format("{} has nothing to fetch: {}", name, describe(*status.results, name)));
    }
    co_return status;
  }

  Task<> copy_results(std::string name, std::string to) override {
    const JobStatus status = co_await get(name);
    detached::Fetch fetch = fetch_of(status, std::move(to));
    fetch.only_looks = true;
    if (status.has_results(KeptResults::State::stored) && view_.choice)
      co_return co_await fetch_stored(std::move(fetch));
    if (!status.has_results(KeptResults::State::waiting)) throw NotFound(name + " holds no results");
    co_await detached::fetch_from_pod(co_await coordinator_of(name, "fetched"), std::move(fetch));
  }

  Task<std::string> spec(std::string name) override {
    const std::unique_ptr<ClusterJob> job = co_await find_.live(name);
    if (std::optional<std::string> own = job ? job->spec() : std::nullopt) co_return *own;
    const std::vector<JobPod> pods = job ? co_await job->pods() : std::vector<JobPod>();
    std::optional<std::string> found;
    if (const auto pod = std::find_if(pods.begin(), pods.end(), is_coordinator); pod != pods.end()) {
      if (!pod->pod.container(pod->main).running) throw NotFound("its coordinator has the spec, and does not run yet");
      co_await detached::RemoteCoordinator(client_, *pod, view_.via_kubectl)
          .control({.target = spec_route}, [&](http::MessageReader& reply) -> Task<> {
            const Json answer = co_await control::read_reply(reply);
            found = Field(answer)["spec"].text();
          });
    } else if (!job || job->is_idle()) {
      found = (co_await find_.finished(name)).status.spec;
    }
    if (!found)
      throw NotFound("the cluster has no spec of " + name + ", which was not detached and has left no record");
    co_return *found;
  }

  Task<std::vector<ClusterEvent>> cluster_events(JobStatus job) override {
    return recall_events(client_, std::move(job));
  }

  Task<Replicas> replicas(std::string name, std::string which) override {
    co_return replicas_among(client_, co_await pods_of_running(name, which), name, which, view_.via_kubectl);
  }

  Task<std::string> explain_emptiness(bool filtered) override {
    const std::string nothing = fmt::format(
        "no jobs or sessions in {}{}",
        view_.all_namespaces ? "any namespace" : "the namespace " + client_.namespace_name(), filtered ? " fit" : "");
    co_return view_.all_namespaces ? nothing : (co_await find_.missing_namespace()).value_or(nothing);
  }

 private:
  [[nodiscard]] std::string listed_namespace() const { return view_.all_namespaces ? "" : client_.namespace_name(); }

  /// Whoever has followed an operator's job has seen its lines, and so knows better than its operator why it has
  /// failed.
  static void take_outcome_from(const JobStatus& record, JobStatus& job) {
    if (!job.ended || job.record || job.object.uid != record.object.uid || record.problem) return;
    job.reason = record.reason;
    job.code = record.code;
    if (record.outcome) job.outcome = record.outcome;
    if (!record.results) return;
    job.phase = record.phase;
    // A coordinator that lingers has no other pods left to tell of its members.
    for (std::size_t at = 0; job.members && at < job.members->size(); ++at) {
      MemberStatus& own = job.members->at(at);
      if (const MemberStatus* kept = record.find_member(own.member.name); kept != nullptr && own.pod.empty())
        own = *kept;
    }
    job.started = record.started;
    job.duration = record.duration;
    if (!record.has_results(KeptResults::State::waiting)) job.results = record.results;
    if (job.has_results(KeptResults::State::lost)) job.lose_results();
  }

  Task<> remove_in_time(ClusterJob& job, std::string name) {
    if (!co_await with_timeout(5min, job.remove()))
      throw Error(fmt::format("it is still being deleted after 5m; `muster get {} -n {}` shows what remains", name,
                              client_.namespace_name()));
  }

  /// Throws `NotFound` if the job has ended. A coordinator that lingers counts as running only if `which` names it.
  Task<std::vector<JobPod>> pods_of_running(std::string name, std::string which) {
    const std::unique_ptr<ClusterJob> job = co_await find_.unfinished(name);
    const std::vector<JobPod> pods = co_await job->pods();
    const auto runs = [&](const JobPod& each) {
      return each.pod.container(each.main).running &&
             (!is_coordinator(each) || which == each.role || which == each.name());
    };
    if (std::none_of(pods.begin(), pods.end(), runs)) {
      if (const JobStatus status = co_await job->status(); status.ended) throw has_ended(status);
    }
    co_return pods;
  }

  /// `what` says what cannot be done to a session that is not detached.
  Task<detached::RemoteCoordinator> coordinator_of(std::string name, const char* what) {
    const std::vector<JobPod> pods = co_await (co_await find_.unfinished(name))->pods();
    const auto found = std::find_if(pods.begin(), pods.end(), is_coordinator);
    if (found == pods.end()) throw Error(fmt::format("{} can be {} only where its coordinator runs", name, what));
    co_return detached::RemoteCoordinator(client_, *found, view_.via_kubectl);
  }

  [[nodiscard]] detached::Fetch fetch_of(JobStatus status, std::string to) const {
    // This makes the saved run one of this cluster's, which its coordinator knew under another address.
    status.server = client_.config().server.text();
    status.record.reset();
    return {std::move(status), view_.state_folder, std::move(to), notice_};
  }

  Task<> fetch_stored(detached::Fetch fetch) {
    const kube::ConfigChoice choice = view_.choice.value_or(kube::ConfigChoice());
    const Store store = fetch.status.results.value_or(KeptResults()).store;
    co_await detached::fetch_from_claim(store,
                                        {.kubeconfig = choice.kubeconfig,
                                         .context = choice.context,
                                         .namespace_name = client_.namespace_name(),
                                         .exec_via_kubectl = view_.via_kubectl},
                                        std::move(fetch));
  }

  Task<> add_what_the_cluster_knows(JobStatus& status) {
    try {
      for (const std::unique_ptr<ClusterJob>& session :
           co_await find_sessions(client_, status.name, view_.via_kubectl, notice_)) {
        const JobStatus seen = co_await session->status();
        status.events = seen.events;
        status.gpus_allocated = seen.gpus_allocated;
        if (!status.members) continue;
        for (MemberStatus& own : *status.members) {
          if (const MemberStatus* pod = seen.find_member(own.member.name))
            std::tie(own.pod, own.container, own.gpus) = std::tie(pod->pod, pod->container, pod->gpus);
        }
      }
    } catch (const Error& error) {
      notice_(fmt::format("this is without the cluster's events: {}", error.what()));
    }
  }

  std::set<std::string> told_;
  kube::Notice notice_;
  std::unique_ptr<kube::Client> own_client_;
  kube::Client& client_;
  ClusterView view_;
  LocalJobs here_;
  JobFinder find_;
};

}  // namespace

std::unique_ptr<Jobs> make_cluster_jobs(kube::Config config, ClusterView view, kube::Notice notice) {
  auto own = std::make_unique<kube::Client>(std::move(config), notice, 30s);
  kube::Client& client = *own;
  return std::make_unique<AllJobs>(std::move(own), client, std::move(view), std::move(notice));
}

std::unique_ptr<Jobs> make_cluster_jobs(kube::Client& client, ClusterView view, kube::Notice notice) {
  return std::make_unique<AllJobs>(nullptr, client, std::move(view), std::move(notice));
}

}  // namespace muster
