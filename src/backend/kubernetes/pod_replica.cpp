#include "backend/kubernetes/pod_replica.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/crowding.hpp"
#include "logs/lines.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// The agent of a warm pod cannot know how long it will be kept. The anchor's lease ends it.
constexpr Duration endless_lease = std::chrono::days(3650);

}  // namespace

PodReplica::PodReplica(PodSet& pods, ReplicaRequest request)
    : pods_(pods),
      request_(std::move(request)),
      name_(pod_name(pods.owner.session, request_.role, request_.index)),
      main_(main_container_name(request_.role)),
      agents_(pods, name_, main_, [this](Cause cause) {
        agent_trouble_ = std::move(cause);
        news_.notify();
      }) {
  status.waiting = {pods.idle_pods.contains(name_) ? Code::reaching_agent : Code::creating_pod};
  if (!request_.is_early) admitted_.set();
}

void PodReplica::admit(ReplicaRequest request) {
  // Whatever is under way refers to the role, which stays as it is.
  request_.evaluate = std::move(request.evaluate);
  request_.io = std::move(request.io);
  request_.program = std::move(request.program);
  request_.must_exist = request_.is_only_adopted = false;
  request_.hosts = std::move(request.hosts);
  request_.role.replicas = request.role.replicas;
  request_.role.main.command = std::move(request.role.main.command);
  request_.role.main.env = std::move(request.role.main.env);
  must_stop_ = false;
  is_due_ = true;
  // A container that the cluster has added, such as a mesh's proxy, runs on from one session to the next.
  if (std::exchange(is_resting_, false)) {
    for (auto& [container, log] : logs_) log.io = request_.io(container);
  }
  if (admitted_.is_set()) {
    if (std::exchange(only_program_has_ended_, false)) verdict_.reset();
    status.exit.reset();
    status.ready = program_has_started_ = false;
  }
  admitted_.set();
  news_.notify();
}

void PodReplica::release() {
  is_released_ = true;
  news_.notify();
}

bool PodReplica::can_stay() const {
  const std::shared_ptr<AgentClient> agent = agents_.find(main_);
  return status.is_warm && !pod_.node.empty() && is_conducted() && !state_.exit && !gone_ && !status.doomed &&
         !(agent && agent->loss()) && (!verdict_ || only_program_has_ended_);
}

void PodReplica::rest() {
  request_.forget_session();
  is_released_ = !awaits_release(request_.role);
  is_resting_ = has_been_idle_ = true;
  for (auto& [container, log] : logs_) log.io = request_.io(container);
}

Launcher& PodReplica::container(const std::string& name) {
  if (name.empty() || name == main_) return *this;
  return *agents_.in(name);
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
    if (group_) group_->present.erase(name_);
    count_as_unready(false);
    co_return;
  };
  pods_.replicas[name_] = this;
  co_await finally(stoppable(attend(), remove()), leave(), 1s);
  co_await forever();
}

void PodReplica::take_up(const Json& object) {
  const kube::Meta meta = kube::meta_of(object);
  const PodNote note = pod_note_from(meta.annotation(note_annotation));
  if (note.token != agents_.setup.token) {
    is_inherited_ = true;
    agents_.setup = {.way = note.way, .token = note.token};
    agents_.shape = note.shape;
  }
  status.is_warm = !note.design.empty();
  uid_ = meta.uid;
  if (!group_) group_ = pods_.gang.group_of(meta);
  if (pod_.meta.uid != uid_) pod_ = kube::read_pod(object);
}

Task<bool> PodReplica::inherit() {
  co_await pods_.is_watching.wait();
  const Json found = (co_await pods_.client.find(path())).value_or(nullptr);
  const kube::Meta meta = kube::meta_of(found);
  // The predecessor may have gone on to this member's next run, and not have saved that.
  const PodNote note = pod_note_from(meta.annotation(note_annotation));
  if (meta.is_owned_by(pods_.owner.anchor_uid) && (note.restarts <= request_.restarts || !note.design.empty())) {
    ++pods_.not_seen_gone;
    take_up(found);
    co_return true;
  }
  if (!request_.must_exist && !request_.is_only_adopted) co_return false;
  status.lost = true;
  status.exit = Exit::without_status(Exit::Kind::disrupted, {Code::pod_deleted});
  changed.notify();
  co_return true;
}

Task<bool> PodReplica::reuse() {
  if (!pods_.idle_pods.contains(name_)) co_return false;
  co_await pods_.is_watching.wait();
  const Json found = (co_await pods_.client.find(path())).value_or(nullptr);
  const kube::Pod pod = kube::read_pod(found);
  if (stopping_) co_return true;
  pods_.idle_pods.erase(name_);
  if (!pod.meta.is_owned_by(pods_.owner.anchor_uid)) co_return false;
  const kube::PodState state = kube::diagnose(pod, main_);
  std::string problem = misfit(pod_note_from(pod.meta.annotation(note_annotation)).design, design_of(request_.role));
  if (problem.empty() && (state.exit || pod.meta.deleting)) problem = "its idle one has been ended meanwhile";
  if (problem.empty()) {
    has_been_idle_ = true;
    ++pods_.not_seen_gone;
    take_up(found);
    co_return true;
  }
  pods_.listener.notice(fmt::format("{} gets a new pod, since {}", replica_name(role(), index()), problem));
  co_await remove_idle_pod(pods_.client, pod.meta);
  // What the watch has said meanwhile was about that pod.
  pod_ = {};
  co_return false;
}

Task<> PodReplica::create() {
  if (co_await reuse()) co_return;
  if (!co_await run_until(pods_.gang.until_pods_may_be_made(), news_.until([this] { return stopping_; }))) co_return;
  const Semaphore::Permit permit = co_await pods_.creations.acquire();
  if (pods_.anchor.is_adopted() && co_await inherit()) co_return;
  if (stopping_ || !co_await pods_.anchor.confirm(5s) || stopping_) co_return;
  agents_.setup = {co_await pods_.supply.way_for(request_.role), pods_.routes.public_key(), random_token(8),
                   pods_.anchor.lease()};
  if (pods_.makes_warm_pods) {
    agents_.setup.lease = endless_lease;
    agents_.setup.design = design_of(request_.role);
  }
  if (stopping_) co_return;
  // Without an agent to hold it, the pod has to wait for its turn before it is made.
  if (const AgentWay& way = agents_.setup.way;
      request_.is_early && (way.arrival == AgentWay::Arrival::none || !way.is_reachable)) {
    if (pods_.gang.is_needed())
      throw Error("all pods of a gang must exist at once, and without an agent this one could not wait for its turn");
    status.exit = Exit::without_status(Exit::Kind::again, {Code::agent_unfit});
    co_return changed.notify();
  }
  group_ = co_await pods_.gang.join(name_);
  ReplicaRequest as_made = pods_.makes_warm_pods ? without_program(request_) : request_;
  // It has to be held as if its turn had not come.
  if (pods_.gang.has_quorum() && agents_.setup.way.is_reachable) as_made.is_early = true;
  PodManifest manifest = pod_manifest(pods_.owner, as_made, agents_.setup);
  agents_.shape = manifest.shape;
  in_spec_ = command_of(request_, request_.role.main);
  manifest.object["metadata"].at("annotations").as_object()[since_annotation] = format_time(pods_.anchor.created());
  enlist(manifest.object, pods_.gang.queue(), group_.get());
  take_up(co_await pods_.create(kube::pods(pods_.owner.namespace_name), std::move(manifest.object)));
  check_as_stored();
}

void PodReplica::check_as_stored() {
  if (!pod_.container("istio-proxy").name.empty()) pods_.tell_once("mesh", kube::about_istio);
  const Queue& queue = pods_.gang.queue();
  if (queue.system != Queue::System::kueue || pod_.meta.label(kube::kueue_finalizer) == "true") return;
  const std::string problem = "Kueue does not manage plain pods in this namespace";
  if (pods_.gang.is_demanded())
    throw Error(problem + ", so it would run outside the queue; have Kueue's `pod` integration enabled");
  pods_.tell_once("queue", fmt::format("{}, so the session does not wait in the queue {}", problem, queue.name));
}

Task<> PodReplica::attend() {
  try {
    co_await create();
  } catch (const Error& error) {
    status.exit = Exit::without_status(Exit::Kind::unavailable, kube::cause_of(error, Code::pod_refused));
    changed.notify();
  }
  creation_settled_.set();
  if (uid_.empty()) co_return;
  const auto follow = [this](Scope& logs) {
    if (!status.exit) logs.spawn(conduct());
    return alongside(track(logs), await_remedy());
  };
  co_await alongside(with_scope(follow), agents_.keep());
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
      if (log != logs_.end() ? log->second.done : !(verdict_->culprit == main_ && program_runs_)) {
        if (!only_program_has_ended_) {
          co_await look_for_probe_kill();
          if (agent_was_killed()) verdict_->exit->cause = {Code::agent_killed};
        }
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
    if (group_ && (stopping_ || (status.exit && state_.exit))) group_->present.erase(name_);
    changed.notify();
    if (gone_ && (status.exit || stopping_)) co_return;
    co_await news_.wait();
  }
}

Task<> PodReplica::await_remedy() {
  const auto is_over = [this] { return !state_.looming && state_.waiting.code != Code::image_pull_delayed; };
  do {
    co_await changed.until([this] { return state_.looming.has_value(); });
  } while (co_await with_timeout(kube::remedy_patience, changed.until(is_over)));
  is_past_remedy_ = true;
  news_.notify();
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
  const std::optional<Exit> exit = kube::diagnose(pod_, main_, clues_).containers_exit;
  if (exit && exit->cause.code == Code::killed_by_probe) verdict_->exit = exit;
}

void PodReplica::begin_log(const std::string& container) {
  Log& log = logs_[container];
  log.io = request_.io(container);
  const auto deliver = [this, &log](std::string_view bytes) -> Task<> {
    if (has_gap_marker(bytes)) co_await keep_to_own_pod();
    Origin from(Stream::merged);
    from.end = log.follower->newest().value_or(WallTime()).time_since_epoch() / 1ns;
    ++deliveries_begun_;
    co_await log.io.output(from, bytes);
    ++deliveries_ended_;
  };
  const auto delayed = [this](const std::string& why) {
    pods_.tell_once("logs of " + pod_.node,
                    fmt::format("the node {} does not serve logs yet, so muster keeps asking: {}", pod_.node, why));
  };
  const Duration timeout = pods_.options.timeout;
  log.follower = std::make_unique<kube::LogFollower>(
      pods_.client, reference_to(container),
      kube::LogFollower::Options{.node_patience = timeout > 0s ? timeout : Duration::max(), .delayed = delayed},
      deliver);
  if (log.io.bookmark == nullptr) return;
  const std::string name = container == main_ ? request_.program : container;
  const std::uint64_t saved_until = log.io.bookmark->resume(name + "@" + agents_.setup.token, {}, {}).out;
  if (saved_until > 0) log.follower->skip_until(WallTime(saved_until * 1ns));
}

void PodReplica::tell_gang() {
  // One that waits in the queue alone goes back into it alone.
  if (!group_ && pods_.gang.queue() && state_.exit && state_.exit->cause.code == Code::preempted)
    state_.exit->kind = Exit::Kind::again;
  if (!group_ || gone_) return;
  const bool is_minded = pods_.gang.observe(*group_, pod_);
  if (stopping_ || request_.is_only_adopted) return;
  Cause why = state_.exit ? state_.exit->cause : Cause{};
  if (why.reason == "PreemptionByScheduler" && pods_.gang.queue()) why.code = Code::preempted;
  if (!is_minded)
    why = {.code = Code::muster_failed, .message = "has lost its admission, since all its pods had ended"};
  if (why.code == Code::preempted || !is_minded) pods_.gang.disband(*group_, std::move(why));
}

void PodReplica::tell_of_node() {
  if (state_.exit || stopping_ || std::exchange(was_node_silent_, state_.node_silent) == state_.node_silent) return;
  pods_.listener.notice(
      fmt::format("{}: {}", replica_name(role(), index()),
                  state_.node_silent ? sentence(state_.waiting) : "its node " + pod_.node + " is back"));
}

void PodReplica::update(Scope& logs) {
  state_ = kube::diagnose(pod_, main_, clues_);
  if (is_past_remedy_ && state_.looming) state_.exit = state_.looming;
  // Whoever stops a replica does not wait for its node, unless its agent can still be heard.
  if (const auto agent = agents_.find(main_); stopping_ && state_.node_silent && !(agent && agent->is_connected()))
    state_.node_lost = true;
  tell_gang();
  tell_of_node();
  // The verdict counts only while muster has not asked for the deletion itself.
  if (state_.exit ? state_.exit->cause.code == Code::pod_terminating : gone_)
    state_.exit = Exit::without_status(Exit::Kind::disrupted, {Code::pod_deleted});
  if (state_.exit && !verdict_) {
    verdict_ = state_;
    if (has_been_idle_ && !is_resting_ && !stopping_ && !group_) {
      pods_.listener.notice(replica_name(role(), index()) +
                            " gets a new pod, since its idle one has been ended meanwhile");
      verdict_->exit = Exit::without_status(Exit::Kind::again, {Code::agent_unfit});
    } else if (agent_could_not_start() && !stopping_) {
      verdict_->exit = pods_.supply.give_up(request_.role, agents_.setup.way, *state_.exit);
    }
  }
  agents_.observe(pod_, state_.node_lost ? "its node was lost" : (gone_ ? "its pod was deleted" : ""));
  for (const kube::PodContainer& container : pod_.containers) {
    const std::string& name = container.name;
    if (!container.has_started() || shape().has_resident_in(name, main_) || !admitted_.is_set()) continue;
    if (logs_.contains(name)) continue;
    begin_log(name);
    logs.spawn(follow_log(name));
  }
  for (auto& [name, log] : logs_) {
    if (pod_.meta.deleting) log.follower->pod_going();
    // This also holds when a node has lost track of a container that had started.
    if (!pod_.container(name).running) log.follower->container_ended();
    if (gone_) log.follower->pod_removed();
  }
  // Until its agent has answered, the pod may yet be replaced, and nobody must be given its address. Its init steps
  // cannot wait that long, since they may need those who need the address.
  const std::shared_ptr<AgentClient> agent = agents_.find(main_);
  const bool has_answered = !is_conducted() || (agent && agent->was_reached());
  if (!pod_.ip.empty() && (has_answered || shape().has_init_steps)) status.host = pod_.ip;
  status.node = pod_.node;
  status.lost = gone_ || state_.node_lost;
  status.waiting = state_.waiting;
  const bool only_agent_runs = state_.waiting.code == Code::init_step ? state_.waiting.subject == hold_container
                                                                      : state_.running && !has_answered;
  if (only_agent_runs) status.waiting = agent_trouble_ ? agent_trouble_ : Cause{Code::reaching_agent};
  if (const Cause lack = pods_.gang.lack_of_quorum(group_.get()); lack && !pod_.node.empty() && !status.open)
    status.waiting = lack;
  status.open = status.open || (state_.running && !status.host.empty() && has_answered && admitted_.is_set());
  status.ready = status.ready || (status.open && state_.ready && (program_has_started_ || !is_conducted()));
  status.has_had_program = !status.is_warm && agent && agent->welcome().has_had_program;
  status.is_followed = status.is_followed || program_has_started_ || !is_conducted() || !state_.running;
  status.doomed = status.doomed || (state_.exit && state_.exit->kind == Exit::Kind::disrupted);
  status.can_restart = request_.role.restart.in_place && is_conducted() && !state_.exit && !status.doomed && agent &&
                       !agent->loss() && (!verdict_ || only_program_has_ended_);
  count_as_unready(!status.ready && !verdict_ && admitted_.is_set());
}

Task<> PodReplica::follow_log(std::string container) {
  Log& log = logs_.at(container);
  std::string problem;
  try {
    if (!co_await run_until(log.follower->run(), changed.until([this] { return state_.node_lost || name_reused_; })))
      problem = name_reused_ ? "its pod was replaced" : "its node was lost";
  } catch (const Error& error) {
    problem = error.what();
  }
  if (!problem.empty()) co_await log.io.output(Stream::merged, gap_marker(problem));
  if (log.io.bookmark != nullptr) co_await log.io.bookmark->secure(true);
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
  if (shape().is_wrapped || !admitted_.is_set()) co_return;
  if (pod_.node.empty() || pod_.phase != "Pending" || logs_.contains(main_)) co_return;
  if (std::exchange(marked_, true)) co_return;
  co_await request_.io(main_).output(Stream::merged,
                                     gap_marker("its pod was removed before its node had reported a start"));
}

}  // namespace muster
