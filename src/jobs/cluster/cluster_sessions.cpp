#include "jobs/cluster/cluster_sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/cluster/job_logs.hpp"
#include "jobs/detached/remote_log.hpp"
#include "kinds/sources/submarine.hpp"
#include "kube/watch.hpp"

namespace muster {
namespace {

JobPod replica_in(Field object) {
  kube::Pod pod = kube::read_pod(object);
  JobPod replica{.role = pod.meta.label(label::role),
                 .index = static_cast<int>(parse_integer(pod.meta.label(label::index)).value_or(0)),
                 .main = pod.meta.annotation(main_container_annotation)};
  replica.pod = std::move(pod);
  return replica;
}

bool can_coordinate(const JobPod& each) {
  return is_coordinator(each) && !each.pod.meta.deleting && !each.pod.has_finished();
}

/// The pods of earlier coordinators stay for a while, or until the session ends.
void sort_out(std::vector<JobPod>& pods, const AnchorObject& anchor) {
  const auto merit = [&](const JobPod& each) {
    return std::tuple(is_coordinator(each), can_coordinate(each), each.pod.meta.name == anchor.holders_host(),
                      each.pod.meta.created);
  };
  const auto best =
      std::max_element(pods.begin(), pods.end(), [&](const JobPod& a, const JobPod& b) { return merit(a) < merit(b); });
  const std::string kept =
      best == pods.end() || anchor.meta.annotations.contains(annotation::attached) ? "" : best->uid();
  std::erase_if(pods, [&](const JobPod& each) { return is_coordinator(each) && each.uid() != kept; });
  sort_pods(pods);
}

/// Adds what only the coordinator knows: how a replica has ended whose pod is going or gone, how often each has been
/// restarted, and the members that have no pod.
void add_summary(std::vector<MemberStatus>& members, const std::vector<JobPod>& pods, const Summary& summary,
                 bool shows_podless) {
  std::map<std::string, std::size_t> places;
  for (std::size_t at = 0; at < pods.size(); ++at) {
    places.emplace(pods[at].name(), at);
    if (is_coordinator(pods[at]) && members[at].member.detail.empty()) members[at].member.detail = "the coordinator";
  }
  for (Member& known : summary.disturbed_replicas()) {
    const auto [place, has_no_pod] = places.emplace(known.name, members.size());
    if (has_no_pod) {
      members.push_back({std::move(known)});
      continue;
    }
    MemberStatus& seen = members[place->second];
    known.host = seen.member.host;
    known.node = seen.member.node;
    seen.member.restarts = known.restarts;
    seen.knows_restarts = true;
    // The pod says less: its agent stops the program before the pod is deleted, and outlives it to keep results.
    if (known.state >= Member::State::restarting) seen.member = std::move(known);
  }
  for (const Member& member : summary.podless) {
    if (shows_podless && !places.contains(member.name)) members.push_back({member});
    // The pods of a role that is held back have only their agents running.
    const Code code = code_named(member.code);
    if (code != Code::waiting_for_unit && code != Code::waiting_for_addresses) continue;
    for (MemberStatus& held : members) {
      if (held.member.unit != member.unit) continue;
      held.member.state = member.state;
      held.member.detail = member.detail;
      held.member.code = member.code;
    }
  }
}

/// Only `get` has the pods' clues, and only it shows the members that have no pod.
JobStatus status_of(const AnchorObject& anchor, const std::vector<JobPod>& pods, const CluesByUid* clues, WallTime now,
                    bool sees_pods = true) {
  const Summary summary = anchor.summary();
  JobStatus status{.name = anchor.meta.name,
                   .namespace_name = anchor.meta.namespace_name,
                   .type = summary.type,
                   .phase = anchor.expires < now && !summary.ended ? Phase::lost : summary.phase,
                   .reason = summary.reason,
                   .code = summary.code,
                   .ready = summary.ready,
                   .replicas = summary.replicas,
                   .started = anchor.meta.created,
                   .ended = summary.ended,
                   .chief = summary.chief,
                   .gpus_requested = summary.gpus_requested,
                   .object = {.uid = anchor.meta.uid},
                   .holder = anchor.holder,
                   .expires = anchor.meta.annotation(annotation::expires),
                   .results = summary.results};
  if (anchor.meta.annotations.contains(submarine_spec_annotation))
    status.submarine_spec = anchor.meta.annotation(submarine_spec_annotation);
  if (!summary.arguments.empty()) status.arguments = summary.arguments;
  if (!summary.queue.empty()) status.queue = summary.queue;
  if (anchor.is_idle() || status.phase == Phase::idle)
    status.show_as_idle(anchor.is_idle() ? std::optional(anchor.expires.value_or(now) - now) : std::nullopt);
  if (anchor.meta.deleting && !summary.ended) status.phase = Phase::stopping;
  if (anchor.version > anchor_version) {
    status.phase = Phase::unknown;
    status.problem = fmt::format("its anchor has version {}, which needs a newer muster", anchor.version);
  }
  add_members(status, pods, clues == nullptr ? CluesByUid() : *clues);
  if (status.members) add_summary(*status.members, pods, summary, clues != nullptr);
  status.complete(now);
  const auto holds_them = [&](const JobPod& each) {
    return can_coordinate(each) && each.pod.container(each.main).running && each.pod.meta.name == anchor.holders_host();
  };
  const bool is_unheld = anchor.expires < now || (sees_pods && std::none_of(pods.begin(), pods.end(), holds_them));
  // An anchor that is being deleted may not show yet that the results were fetched, but its record does.
  if (status.has_results(KeptResults::State::waiting) && is_unheld && !anchor.meta.deleting) status.lose_results();
  return status;
}

struct Anchored {
  kube::Collection collection;
  AnchorObject anchor;
  [[nodiscard]] const std::string& uid() const { return anchor.meta.uid; }
};

/// An account may have the right to only one of the two kinds.
Task<std::vector<Anchored>> find_anchors(kube::Client& client, std::string namespace_name, std::string name) {
  std::vector<Anchored> found;
  const std::string selector =
      fmt::format("{}=anchor{}", label::kind, name.empty() ? "" : fmt::format(",{}={}", label::session, name));
  std::exception_ptr denial;
  for (const bool jobs : {true, false}) {
    const kube::Collection collection = anchors(jobs, namespace_name);
    try {
      kube::Listing listing = co_await client.list(collection, {{"labelSelector", selector}});
      for (const Json& item : listing.items) found.push_back({collection, read_anchor(item)});
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
      if (denial) std::rethrow_exception(denial);
      denial = std::current_exception();
    }
  }
  co_return found;
}

class SessionJob : public ClusterJob {
 public:
  SessionJob(kube::Client& client, Anchored anchor, bool via_kubectl, kube::Notice notice)
      : client_(client),
        anchor_(std::move(anchor)),
        name_(anchor_.anchor.meta.name),
        via_kubectl_(via_kubectl),
        notice_(std::move(notice)) {}

  [[nodiscard]] std::string type() const override { return anchor_.anchor.summary().type; }

  [[nodiscard]] bool is_idle() const override { return anchor_.anchor.summary().phase == Phase::idle; }

  Task<JobStatus> status() override {
    const std::vector<JobPod> replicas = co_await pods();
    JobEvents events = co_await read_events(client_, replicas, anchor_.uid());
    JobStatus status = status_of(anchor_.anchor, replicas, &events.clues, client_.server_time());
    status.events = std::move(events.shown);
    co_return status;
  }

  Task<std::vector<JobPod>> pods() override { return pods_of_session(client_, anchor_.anchor); }

  Task<> logs(LogQuery query, LogHandler handle) override {
    if (anchor_.anchor.summary().phase == Phase::idle) throw NotFound("nothing runs in " + name_);
    std::vector<JobPod> present = co_await pods();
    // Only its first pod shows whether the session is detached.
    if (present.empty() && query.follow && !anchor_.anchor.summary().ended && !anchor_.anchor.meta.deleting) {
      co_await race(await_first_pod(), await_end());
      present = co_await pods();
    }
    const auto coordinator = std::find_if(present.begin(), present.end(), is_coordinator);
    if (coordinator == present.end() &&
        (anchor_.anchor.summary().ended || (anchor_.anchor.meta.deleting && present.empty())))
      throw NotFound("the pods of " + name_ + " have gone");
    if (coordinator == present.end()) co_return co_await read(present, query, handle);
    // A detached coordinator has every line, those of tasks and of replaced pods too.
    LogReplay replay(std::move(query), std::move(handle));
    const detached::Successors successors{[this](JobPod earlier) { return await_successor(std::move(earlier)); },
                                          [this] { return await_no_successor(); }};
    if (!co_await detached::read_remote_log(client_, {client_, *coordinator, via_kubectl_}, successors, replay,
                                            notice_))
      throw NotFound("the coordinator of " + name_ + " has gone");
    // Unless it lingers, its name is free once the follower has returned.
    if (!replay.follows() || !replay.has_seen_end()) co_return;
    const AnchorObject now = read_anchor((co_await client_.find(anchor_.collection.path(name_))).value_or(nullptr));
    if (now.meta.uid != anchor_.uid() || !now.summary().ended) co_await await_end();
  }

  Task<> remove() override {
    // A coordinator that has heard the request removes the anchor itself, once it has collected the results.
    if (!co_await ask_to_stop(client_, anchor_.collection, anchor_.anchor.meta))
      co_await client_.remove(anchor_.collection.path(name_), {.uid = anchor_.uid(), .foreground = true});
    co_await await_end();
  }

 private:
  Task<> read(std::vector<JobPod> present, LogQuery query, LogHandler handle) {
    const bool follow = query.follow;
    JobLogs logs(client_, std::move(query), std::move(handle));
    co_await with_scope([&](Scope& scope) -> Task<> {
      for (const JobPod& pod : present) logs.pod_changed(scope, pod);
      if (!follow) co_return;
      const kube::WatchHandlers handlers{
          .changed = [&](const Json& pod) { logs.pod_changed(scope, replica_in(pod)); },
          .removed = [&](const std::string&, const std::string& uid) { logs.pod_removed(uid); }};
      const auto is_idle = [](Field object) { return read_anchor(object).is_idle(); };
      co_await race(
          race(await_end(), kube::await_object(client_, anchor_.collection, name_, is_idle)),
          kube::watch(client_, kube::pods(client_.namespace_name()), owned_by_anchor(anchor_.uid()), handlers));
      logs.all_removed();
    });
  }

  Task<> await_first_pod() {
    Latch has_come;
    co_await race(has_come.wait(),
                  kube::watch(client_, kube::pods(client_.namespace_name()), owned_by_anchor(anchor_.uid()),
                              {.changed = [&](const Json&) { has_come.set(); }}));
  }

  Task<detached::RemoteCoordinator> await_successor(JobPod earlier) {
    std::optional<JobPod> found;
    Latch has_come;
    const auto look = [&](const Json& object) {
      JobPod next = replica_in(object);
      const kube::PodContainer& main = next.pod.container(next.main);
      const bool is_later = next.uid() != earlier.uid() ? next.pod.meta.created >= earlier.pod.meta.created
                                                        : main.restarts > earlier.pod.container(earlier.main).restarts;
      if (!can_coordinate(next) || !main.running || !is_later) return;
      found = std::move(next);
      has_come.set();
    };
    const std::string selector = fmt::format("{}={},{}", label::anchor, anchor_.uid(), label::coordinator);
    co_await race(has_come.wait(),
                  kube::watch(client_, kube::pods(client_.namespace_name()), {{"labelSelector", selector}}, {look}));
    co_return detached::RemoteCoordinator(client_, found.value_or(earlier), via_kubectl_);
  }

  Task<> await_no_successor() {
    return kube::await_object(client_, anchor_.collection, name_, [this](Field object) {
      const AnchorObject now = read_anchor(object);
      return now.meta.uid != anchor_.uid() || now.meta.deleting || now.summary().ended ||
             now.meta.annotations.contains(annotation::attached);
    });
  }

  Task<> await_end() {
    co_await kube::await_removal(client_, anchor_.collection, name_, anchor_.uid());
    co_await await_no_pods(client_, client_.namespace_name(), anchor_.uid());
  }

  kube::Client& client_;
  Anchored anchor_;
  std::string name_;
  bool via_kubectl_;
  kube::Notice notice_;
};

}  // namespace

Task<std::vector<JobPod>> pods_of_session(kube::Client& client, AnchorObject anchor) {
  std::vector<JobPod> found;
  for (const Json& pod :
       (co_await client.list(kube::pods(client.namespace_name()), owned_by_anchor(anchor.meta.uid))).items)
    found.push_back(replica_in(pod));
  sort_out(found, anchor);
  co_return found;
}

Task<std::vector<JobStatus>> list_sessions(kube::Client& client, std::string namespace_name) {
  const std::vector<Anchored> found = co_await find_anchors(client, namespace_name, "");
  std::map<std::string, std::vector<JobPod>> pods;
  bool sees_pods = true;
  try {
    const kube::Listing listing =
        found.empty() ? kube::Listing()
                      : co_await client.list(kube::pods(namespace_name), {{"labelSelector", label::anchor}});
    for (const Json& object : listing.items) {
      const JobPod replica = replica_in(object);
      pods[replica.pod.meta.label(label::anchor)].push_back(replica);
    }
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
    sees_pods = false;
  }
  std::vector<JobStatus> statuses;
  for (const Anchored& each : found) {
    sort_out(pods[each.uid()], each.anchor);
    statuses.push_back(status_of(each.anchor, pods[each.uid()], nullptr, client.server_time(), sees_pods));
  }
  co_return statuses;
}

Task<ClusterJobs> find_sessions(kube::Client& client, std::string name, bool via_kubectl, kube::Notice notice) {
  ClusterJobs found;
  for (Anchored& anchor : co_await find_anchors(client, client.namespace_name(), std::move(name)))
    found.push_back(std::make_unique<SessionJob>(client, std::move(anchor), via_kubectl, notice));
  co_return found;
}

}  // namespace muster
