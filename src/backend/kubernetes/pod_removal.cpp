// The end of a pod's life: stopping its programs, deleting it, and waiting until it is gone.

#include <fmt/core.h>

#include <climits>

#include "backend/kubernetes/pod_replica.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A busy node gets this long to remove a pod, on top of the grace period.
constexpr Duration removal_patience = 60s;
constexpr Duration hurried_patience = 20s;
/// It is waited for beyond that, until none of the session's other pods has gone for this long.
constexpr Duration progress_patience = 5s;

/// How long a deletion waits for the log to be attached. Unless it is hurried, that outlasts one request with no reply.
Task<> attach_patience() {
  co_await sleep_for(10s);
  co_await grace_period(25s);
}

}  // namespace

Task<> PodReplica::kill_everything() {
  // This is safe only if the pod has a process namespace of its own. An overlay may have given it the node's.
  if (!pod_.shares_processes) co_return;
  const auto has_own_program = [this](const kube::PodContainer& container) {
    return container.running && !container.is_init && !shape().has_resident_in(container.name, main_);
  };
  const auto found = std::find_if(pod_.containers.begin(), pod_.containers.end(), has_own_program);
  if (found == pod_.containers.end()) co_return;
  const std::shared_ptr<AgentClient> agent = agents_.in(found->name);
  try {
    const std::unique_ptr<agent::Channel> channel = co_await agent->ask(agent::Kind::kill_all, "");
    co_await channel->until_closed();
  } catch (const Error& error) {
    trace(fmt::format("the processes of {} are left to the kubelet: {}", name_, error.what()));
  }
}

Task<> PodReplica::remove() {
  if (pods_.leaves_pods) co_return;
  // An idle pod may have been taken over in the very moment in which its session was stopped. It is still idle then.
  if (pods_.anchor.was_idle() && is_inherited_ && !status.open && can_stay() &&
      pods_.listener.summary().phase == Phase::stopping) {
    pods_.idle_pods.insert(name_);
    co_return;
  }
  stopping_ = true;
  news_.notify();
  changed.notify();
  try {
    co_await race(alongside(delete_pod(pods_.anchor.summary_version()), release_from_queue()), run_out_of_patience());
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
  std::exception_ptr refusal;
  try {
    co_await pods_.anchor.confirm(1s, published);
  } catch (const kube::ApiError&) {
    // The pod may then not be deleted, but its program can still stop in good order and have its last lines read.
    refusal = std::current_exception();
  }
  if (pods_.anchor.taken_over()) co_return;
  // The agent stops the program first, so that no grace period of the kubelet's can cut its last lines off. Only the
  // kubelet can run a preStop hook before that.
  if (!shape().has_stop_hook) {
    co_await halt();
    // With few riders its grace period is time enough.
    if (const auto agent = agents_.find(main_); agent && pods_.routes.has_many_riders(*agent))
      co_await pods_.routes.wind_down(*agent, 1s);
  }
  if (refusal) std::rethrow_exception(refusal);
  const auto settled = [this] {
    return alongside(changed.until([this] { return gone_ || state_.node_lost; }), ask_by_deleting());
  };
  for (auto& [name, log] : logs_) log.follower->pod_going();
  if (!state_.node_lost) {
    co_await pods_.client.remove(path(), {.uid = uid_});
    // Kubernetes enforces the grace period itself, so this wait ends only if the session is hurried.
    if (!co_await run_until(settled(), grace_period(Duration::max()))) {
      co_await pods_.client.remove(path(), {.uid = uid_, .grace_seconds = 1});
      must_stop_ = true;
      news_.notify();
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

Task<> PodReplica::release_from_queue() {
  for (std::string tried;;) {
    co_await changed.until([&] {
      const bool has_ended = pod_.node.empty() || pod_.has_finished() || state_.node_lost;
      return pod_.meta.deleting && has_ended && !gone_ && pod_.meta.resource_version != tried;
    });
    tried = pod_.meta.resource_version;
    if (co_await pods_.gang.let_go(pod_.meta) || !group_) continue;
    // Kueue itself lets it go once the whole group has ended.
    co_return pods_.gang.disband(*group_, {.code = Code::muster_failed,
                                           .message = "cannot replace one pod alone without the right to patch pods"});
  }
}

Task<> PodReplica::run_out_of_patience() {
  while (!pods_.anchor.cut_off()) {
    const std::size_t before = deliveries_ended_;
    co_await grace_period(request_.role.stop.grace + removal_patience - hurried_patience);
    co_await sleep_for(hurried_patience - progress_patience);
    // Thousands of pods wait their turn at the API server and the kubelets, which is no reason to give up on the last.
    for (int left = INT_MAX; pods_.not_seen_gone < left; co_await sleep_for(progress_patience))
      left = pods_.not_seen_gone;
    if (deliveries_begun_ == before) co_return;
  }
}

}  // namespace muster
