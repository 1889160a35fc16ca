#include "backend/kubernetes/pod_replica.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/entrypoint.hpp"
#include "logs/lines.hpp"
#include "plan/graph.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A busy node gets this long to remove a pod, on top of the grace period.
constexpr Duration removal_patience = 60s;
constexpr Duration hurried_patience = 20s;

/// How long a deletion waits for the log to be attached. Unless it is hurried, that outlasts one request with no reply.
Task<> attach_patience() {
  co_await sleep_for(10s);
  co_await grace_period(25s);
}

}  // namespace

PodReplica::PodReplica(PodSet& pods, ReplicaRequest request)
    : pods_(pods),
      request_(std::move(request)),
      name_(pod_name(pods.owner.session, request_.role, request_.index)),
      main_(pods.client, reference_to(main_container_name(request_.role)), pods.via_kubectl) {
  status.waiting = {Code::creating_pod};
}

Launcher& PodReplica::container(const std::string& name) {
  if (name.empty() || name == main_container_name(request_.role)) return *this;
  return others_.try_emplace(name, pods_.client, reference_to(name), pods_.via_kubectl).first->second;
}

kube::ContainerRef PodReplica::reference_to(const std::string& name) const {
  return {pods_.owner.namespace_name, name_, name};
}
std::string PodReplica::path() const { return kube::pods(pods_.owner.namespace_name).path(name_); }

void PodReplica::pod_changed(kube::Pod pod) {
  if (uid_.empty() || pod.meta.uid == uid_) pod_ = std::move(pod);
  news_.notify();
}

void PodReplica::pod_removed(const std::string& uid) {
  removed_uids_.insert(uid);
  news_.notify();
}

void PodReplica::pods_listed() {
  relisted_ = true;
  news_.notify();
}

void PodReplica::hear(const kube::ObjectEvent& event) {
  if (event.uid == uid_) clues_.add(event);
  news_.notify();
}

void PodReplica::count_as_unready(bool unready) {
  pods_.unready += static_cast<int>(unready) - static_cast<int>(std::exchange(counted_unready_, unready));
  pods_.changed.notify();
}

Task<> PodReplica::live() {
  const auto leave = [this]() -> Task<> {
    pods_.replicas.erase(name_);
    count_as_unready(false);
    co_return;
  };
  pods_.replicas[name_] = this;
  co_await finally(stoppable(attend(), remove()), leave(), 1s);
  co_await forever();
}

Task<> PodReplica::create() {
  const Semaphore::Permit permit = co_await pods_.creations.acquire();
  if (stopping_ || !co_await pods_.anchor.confirm(5s) || stopping_) co_return;
  const Json created = co_await pods_.create(kube::pods(pods_.owner.namespace_name), [this] {
    lingers_ = pods_.owner.lingers(request_.role);
    return pod_manifest(pods_.owner, request_);
  });
  uid_ = kube::meta_of(created).uid;
  if (pod_.meta.uid != uid_) pod_ = kube::read_pod(created);
}

Task<> PodReplica::attend() {
  try {
    co_await create();
  } catch (const Error& error) {
    status.exit = Exit::without_status(Exit::Kind::unavailable, kube::cause_of(error, Code::pod_refused));
    changed.notify();
  }
  creation_settled_.set();
  if (!uid_.empty()) co_await with_scope([this](Scope& logs) { return track(logs); });
}

Task<> PodReplica::track(Scope& logs) {
  while (true) {
    // A pod that came and went while the watch was down is in neither the old list nor the new.
    if (std::exchange(relisted_, false) && !state_.running) {
      const Json current = (co_await pods_.client.find(path())).value_or(nullptr);
      if (kube::meta_of(current).uid != uid_) removed_uids_.insert(uid_);
    }
    if (removed_uids_.contains(uid_) && !std::exchange(gone_, true)) --pods_.not_seen_gone;
    update(logs);
    if (gone_) co_await mark_unreported_start();
    if (verdict_ && !status.exit && !stopping_) {
      const auto log = logs_.find(verdict_->culprit);
      if (log == logs_.end() || log->second.done) {
        co_await look_for_probe_kill();
        // When a whole session is deleted, its pods may be seen to go first. The deletion is then the cause.
        if (verdict_->exit->kind == Exit::Kind::disrupted && !co_await pods_.anchor.confirm()) {
          co_await news_.until([this] { return stopping_; });
        } else {
          status.exit = verdict_->exit;
          status.culprit = verdict_->culprit;
        }
        changed.notify();
        continue;
      }
    }
    changed.notify();
    if (gone_ && (status.exit || stopping_)) co_return;
    co_await news_.wait();
  }
}

/// A container that the kubelet has killed for a failed probe looks like any other that got a signal. Only the pod's
/// events tell them apart.
Task<> PodReplica::look_for_probe_kill() {
  if (verdict_->exit->cause.code != Code::exited || !pod_.container(verdict_->culprit).can_be_killed_by_probe)
    co_return;
  try {
    const std::optional<kube::Listing> events =
        co_await with_timeout(5s, pods_.client.list({"v1", "events", pods_.owner.namespace_name},
                                                    {{"fieldSelector", "involvedObject.uid=" + uid_}}));
    for (const Json& event : events ? events->items : JsonArray()) clues_.add(kube::read_event(event));
  } catch (const Error& error) {
    trace(fmt::format("the events of {} cannot be read: {}", name_, error.what()));
  }
  const std::optional<Exit> exit = kube::diagnose(pod_, main_container_name(request_.role), clues_).containers_exit;
  if (exit && exit->cause.code == Code::killed_by_probe) verdict_->exit = exit;
}

void PodReplica::update(Scope& logs) {
  state_ = kube::diagnose(pod_, main_container_name(request_.role), clues_);
  // The verdict counts only while muster has not asked for the deletion itself.
  if (state_.exit ? state_.exit->cause.code == Code::pod_terminating : gone_)
    state_.exit = Exit::without_status(Exit::Kind::disrupted, {Code::pod_deleted});
  if (state_.exit && state_.exit->cause.code == Code::no_shell && lingers_ &&
      state_.culprit == main_container_name(request_.role)) {
    pods_.owner.images_without_shell.insert(request_.role.main.image);
    state_.exit = Exit::without_status(Exit::Kind::again, {Code::retry_without_shell});
  }
  if (state_.exit && !verdict_) verdict_ = state_;
  for (const kube::PodContainer& container : pod_.containers) {
    if (!container.has_started()) continue;
    const std::string& name = container.name;
    Log& log = logs_[name];
    if (!log.follower && !log.done) {
      const auto deliver = [this, output = request_.output(name)](std::string_view bytes) -> Task<> {
        if (has_gap_marker(bytes)) co_await keep_to_own_pod();
        ++deliveries_begun_;
        co_await output(Stream::merged, bytes);
        ++deliveries_ended_;
      };
      log.follower =
          std::make_unique<kube::LogFollower>(pods_.client, reference_to(name), kube::LogFollower::Options{}, deliver);
      logs.spawn(follow_log(name));
    }
  }
  for (auto& [name, log] : logs_) {
    if (pod_.meta.deleting) log.follower->pod_going();
    // This also holds when a node has lost track of a container that had started.
    if (!pod_.container(name).running) log.follower->container_ended();
    if (gone_) log.follower->pod_removed();
  }
  if (!pod_.ip.empty()) status.host = pod_.ip;
  status.node = pod_.node;
  status.lost = gone_ || state_.node_lost;
  status.waiting = state_.waiting;
  status.open = status.open || (state_.running && !status.host.empty());
  status.ready = status.ready || (status.open && state_.ready);
  count_as_unready(!status.ready && !verdict_);
}

Task<> PodReplica::follow_log(std::string container) {
  Log& log = logs_.at(container);
  std::string problem;
  try {
    Task<> follow = alongside(log.follower->run(), end_lingering_once_stored(*log.follower));
    if (!co_await run_until(std::move(follow), changed.until([this] { return state_.node_lost || name_reused_; })))
      problem = name_reused_ ? "its pod was replaced" : "its node was lost";
  } catch (const Error& error) {
    problem = error.what();
  }
  if (!problem.empty()) co_await request_.output(container)(Stream::merged, gap_marker(problem));
  log.done = true;
  news_.notify();
}

/// Logs are asked for by pod name, so a stream that resumes with a gap may be that of a later pod of the same name.
/// In that case this never returns, so that the other pod's lines are not passed on.
Task<> PodReplica::keep_to_own_pod() {
  const std::optional<Json> current = co_await pods_.client.find(path());
  if (!current || kube::meta_of(*current).uid == uid_) co_return;
  name_reused_ = true;
  changed.notify();
  co_await forever();
}

/// A pod that is deleted by force, or lost with its node, may have run before its node could say so.
Task<> PodReplica::mark_unreported_start() {
  const std::string& main = main_container_name(request_.role);
  if (pod_.node.empty() || pod_.phase != "Pending" || logs_.contains(main)) co_return;
  if (std::exchange(marked_, true)) co_return;
  co_await request_.output(main)(Stream::merged,
                                 gap_marker("its pod was removed before its node had reported a start"));
}

Task<> PodReplica::end_lingering_once_stored(kube::LogFollower& log) {
  co_await log.output_stored();
  co_await capture(main_, end_lingering());  // If this fails, the container ends a little later by itself.
}

Task<> PodReplica::kill_everything() {
  // This is safe only if the pod has a process namespace of its own. An overlay may have given it the node's.
  if (pod_.shares_processes) co_await capture(main_, shell_command("kill -KILL -1"));
}

Task<> PodReplica::remove() {
  stopping_ = true;
  news_.notify();
  try {
    co_await race(delete_pod(pods_.anchor.summary_version()), run_out_of_patience());
  } catch (const Error& error) {
    pods_.listener.notice(fmt::format("cannot delete the pod {}: {}", name_, error.what()));
    co_return;  // The pod is then removed with the anchor.
  }
  if (!gone_ && !uid_.empty() && !pods_.anchor.taken_over()) pods_.stuck.push_back(name_);
}

/// The anchor first gets the version `published` of the summary, which says that muster is removing this replica.
Task<> PodReplica::delete_pod(std::uint64_t published) {
  co_await creation_settled_.wait();
  if (uid_.empty() || pods_.anchor.taken_over()) co_return;
  for (auto& [name, log] : logs_) {
    if (pod_.container(name).has_started() && !pod_.container(name).running) {
      co_await news_.until([&log = log] { return log.done; });
    } else {
      co_await race(race(log.follower->attached(), news_.until([&log = log] { return log.done; })), attach_patience());
    }
  }
  co_await pods_.anchor.confirm(1s, published);
  if (pods_.anchor.taken_over()) co_return;
  const auto settled = [this] {
    return alongside(changed.until([this] { return gone_ || state_.node_lost; }), ask_by_deleting());
  };
  for (auto& [name, log] : logs_) log.follower->pod_going();
  if (!state_.node_lost) {
    co_await pods_.client.remove(path(), {.uid = uid_});
    // Kubernetes enforces the grace period itself, so this wait ends only if the session is hurried.
    if (!co_await run_until(settled(), grace_period(Duration::max()))) {
      co_await pods_.client.remove(path(), {.uid = uid_, .grace_seconds = 1});
      // A kubelet that is already stopping the pod keeps to the first grace period.
      co_await alongside(settled(), kill_everything());
    }
  }
  // No kubelet will confirm the end of a pod on a lost node.
  if (!gone_) co_await pods_.client.remove(path(), {.uid = uid_, .grace_seconds = 0});
  co_await forever();
}

/// Where pods cannot be read, the answer to a repeated deletion still tells when this one is gone.
Task<> PodReplica::ask_by_deleting() {
  do {
    co_await pods_.unseen_changed.until([this] { return pods_.unseen; });
    co_await sleep_for(500ms);
  } while (co_await pods_.client.remove(path(), {.uid = uid_}));
  pod_removed(uid_);
}

Task<> PodReplica::run_out_of_patience() {
  while (!pods_.anchor.cut_off()) {
    const std::size_t before = deliveries_ended_;
    co_await grace_period(request_.role.stop.grace + removal_patience - hurried_patience);
    co_await sleep_for(hurried_patience);
    if (deliveries_begun_ == before) co_return;
  }
}

Task<> PodReplica::release() {
  if (request_.role.main.command.empty()) co_return;
  const Captured opened = co_await capture(*this, open_gate());
  // A program that exits at once takes this command down with it.
  if (!opened.exit.ok() && !verdict_) throw Error("cannot start the program after its files: " + opened.complaint());
}

Task<Exit> PodReplica::run(Command command, ProcessIo io) {
  const Exit exit = co_await main_.run(std::move(command), std::move(io));
  // If the pod is ending, its status will say why in a moment.
  if (exit.kind == Exit::Kind::unknown &&
      co_await with_timeout(3s, changed.until([this] { return verdict_.has_value(); }))) {
    co_await with_timeout(30s, changed.until([this] { return status.exit || stopping_; }));
  }
  co_return exit;
}

Task<bool> PodReplica::listens_on(int port) {
  // In /proc/net/tcp, ports are hexadecimal and the state 0A is LISTEN.
  const std::string pattern = fmt::format(":{:04X} [0:]* 0A ", port);
  co_return (co_await capture(*this, {.argv = {"grep", "-qs", pattern, "/proc/net/tcp", "/proc/net/tcp6"}})).exit.ok();
}

Task<std::unique_ptr<ByteStream>> PodReplica::connect(int port) {
  return kube::forward_port(pods_.client, reference_to(""), port);
}

}  // namespace muster
