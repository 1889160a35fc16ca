#include "jobs/adoption/adopt.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/anchor_object.hpp"
#include "jobs/cluster/cluster_sessions.hpp"
#include "jobs/cluster/pod_access.hpp"
#include "jobs/detached/coordinator_pod.hpp"
#include "runtime/socket.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// One agent alone may have been cut off from a coordinator that is well.
constexpr std::size_t agents_asked = 4;
constexpr Duration agent_patience = 15s;

/// What is known of the session's holder, and of the key to its state.
struct Findings {
  std::string key;
  std::optional<bool> is_alive;
  /// A coordinator of the session has run here.
  RunFolder run;
  /// It is the holder, and its process is still there, though it may be suspended.
  bool has_process = false;
  /// Why an agent has not answered.
  std::string problem;
};

bool opens(const AnchorObject& anchor, const std::string& key) {
  try {
    return !unlock_legacy(anchor, key).saved_state.empty();
  } catch (const Error&) {
    return false;
  }
}

/// It blocks.
Findings look_on_this_machine(const std::string& state_folder, const AnchorObject& anchor) {
  Findings found;
  for (const SavedRun& run : find_runs(state_folder, anchor.meta.name)) {
    if (std::error_code absent; !std::filesystem::exists(run.folder.custody(), absent)) continue;
    const Json custody = parse_json(read_file(run.folder.custody())).value_or(nullptr);
    if (!opens(anchor, Field(custody)["key"].text())) continue;
    const bool is_holder = Field(custody)["epoch"].integer() == anchor.epoch;
    found = {.key = Field(custody)["key"].text(), .run = run.folder, .has_process = is_holder && run.live};
    if (is_holder && !run.live) found.is_alive = false;
  }
  return found;
}

/// A holder is named by its host and its process ID. This serves where it was killed before it had saved anything here.
bool is_gone_from_this_machine(const std::string& holder) {
  const std::vector<std::string> parts = split(holder, '/');
  const std::int64_t pid = parts.size() == 3 && parts[0] == host_name() ? parse_integer(parts[1]).value_or(0) : 0;
  return pid > 0 && ::kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH;
}

Task<> ask_agents(Replicas agents, const AnchorObject& anchor, Findings& found) {
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const std::unique_ptr<ReplicaAccess>& replica : agents) {
      scope.spawn([&]() -> Task<> {
        const auto ask = [&](std::shared_ptr<AgentClient> agent) -> Task<> {
          const auto channel = co_await agent->ask(agent::Kind::holder, agent::encode(anchor.epoch));
          const auto holder = agent::decode<agent::Holder>(co_await channel->expect(agent::Kind::done));
          if (opens(anchor, holder.state_key)) found.key = holder.state_key;
          found.is_alive = holder.is_alive || found.is_alive.value_or(false);
          if (holder.is_alive) scope.cancel("the holder is alive");
        };
        try {
          if (!co_await with_timeout(agent_patience, replica->visit(ask))) throw Error("it has not answered");
        } catch (const Error& error) {
          found.problem = fmt::format("the agent of {} {}", replica->name, error.what());
        }
      });
    }
    co_return;
  });
}

Task<Replicas> agents_to_ask(kube::Client& client, const AnchorObject& anchor, bool via_kubectl) {
  std::vector<JobPod> pods = co_await pods_of_session(client, anchor);
  std::erase_if(pods, [](const JobPod& each) {
    return each.pod.meta.annotation(agent_annotation) != "resident" || !each.pod.container(each.main).running;
  });
  pods.resize(std::min(pods.size(), agents_asked));
  co_return pods.empty() ? Replicas() : replicas_among(client, pods, anchor.meta.name, "", via_kubectl);
}

void check_adoptable(const AnchorObject& anchor) {
  const std::string& name = anchor.meta.name;
  const std::string job = name + " -n " + anchor.meta.namespace_name;
  if (anchor.version > anchor_version)
    throw Error(fmt::format("the anchor of {} has version {}, which needs a newer muster", name, anchor.version));
  if (anchor.meta.deleting || anchor.past_deadline) throw Error(name + " is being removed from the cluster");
  if (anchor.is_idle()) throw Error(fmt::format("nothing runs in {}, whose pods wait for the next `muster run`", name));
  if (anchor.summary().ended) throw Error(fmt::format("{} has ended; `muster fetch {}` copies its results", name, job));
  if (anchor.meta.annotation(annotation::state).empty()) {
    throw Error(
        fmt::format("{0} cannot be adopted, since its coordinator has saved no state: it is only just starting, runs "
                    "GraphScope, a sweep or --watch, or is of an older muster or of another program; `muster logs {1} "
                    "-f` follows it, and `muster delete {1}` ends it",
                    name, job));
  }
}

}  // namespace

Task<Adoptee> find_adoptee(kube::Client& client, std::string name, AdoptOptions options) {
  Custody custody;
  AnchorObject anchor;
  for (const bool jobs : {true, false}) {
    if (anchor.meta.label(label::kind) == "anchor") break;
    anchor = read_anchor(co_await client.look(anchors(jobs, client.namespace_name()).path(name)));
    custody = {"", anchor.meta.uid, options.force ? 0 : anchor.epoch, jobs};
  }
  if (anchor.meta.label(label::kind) != "anchor") {
    throw NotFound(fmt::format(
        "no session named \"{0}\" runs in the namespace {1}; if it has ended, `muster get {0} -n {1}` may say how",
        name, client.namespace_name()));
  }
  check_adoptable(anchor);

  Findings found =
      co_await run_blocking([folder = options.state_folder, anchor] { return look_on_this_machine(folder, anchor); });
  if (found.key.empty() || (!found.is_alive && !options.force))
    co_await ask_agents(co_await agents_to_ask(client, anchor, options.via_kubectl), anchor, found);
  const std::string no_agent = found.problem.empty() ? "no agent of it has the key" : found.problem;
  if (!found.is_alive && !found.run.path.empty() && is_gone_from_this_machine(anchor.holder)) found.is_alive = false;
  if (!options.force && found.is_alive.value_or(found.has_process)) {
    throw Error(
        fmt::format("{0} is held by {1}, which is alive; `muster logs {0} -n {2} -f` follows it, and --force adopts it "
                    "all the same",
                    name, anchor.holder, client.namespace_name()));
  }
  if (found.key.empty())
    throw Error(fmt::format("{} can be adopted only on the machine that has started it, since {}", name, no_agent));
  if (!options.force && !found.is_alive)
    throw Error(
        fmt::format("no agent can tell whether {}, which holds {}, is alive; --force adopts it", anchor.holder, name));

  auto [plan, text] = plan_and_charter_in(unlock_legacy(anchor, found.key).saved_state);
  Charter charter = decode_charter(text);
  const bool was_detached = std::exchange(charter.is_detached, false);
  if (was_detached) charter.folder = std::filesystem::current_path();
  custody.key = found.key;
  co_return Adoptee{std::move(plan), charter, {custody, encode_charter(charter), found.run, was_detached}};
}

AdoptingDriver::AdoptingDriver(kube::Client& client, const Adoptee& adoptee, kube::Notice notice)
    : RecordingDriver(client, adoptee.charter.record.value_or(RecordSettings()), notice),
      client_(client),
      notice_(std::move(notice)),
      anchor_uid_(adoptee.succession.custody.anchor_uid),
      was_detached_(adoptee.succession.was_detached) {}

Task<> AdoptingDriver::run(Coordinator& coordinator) {
  if (!was_detached_) co_return;
  co_await coordinator.opened();
  notice_(
      "the session is no longer detached, so it ends with this muster's signals, and its results come to this machine");
  const std::string name = detached::pod_name(coordinator.plan().name);
  for (const kube::Collection& kind :
       {detached::replica_sets(client_.namespace_name()), kube::pods(client_.namespace_name())}) {
    try {
      const kube::Meta found = kube::meta_of(co_await client_.look(kind.path(name)));
      if (found.label(label::anchor) == anchor_uid_) co_await client_.remove(kind.path(name), {.uid = found.uid});
    } catch (const Error& error) {
      trace(fmt::format("a coordinator's pod stays, idle, until the session ends: {}", error.what()));
    }
  }
}

}  // namespace muster
