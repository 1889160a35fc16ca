#include "backend/kubernetes/agent_supply.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/pod_set.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "process/agent_files.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using Arrival = AgentWay::Arrival;

constexpr const char* architecture_label = "kubernetes.io/arch";

bool needs_contact(const RoleSpec& role) { return awaits_release(role) || !role.collect.empty() || role.remote_shell; }

std::string without_agent(const RoleSpec& role) {
  return fmt::format(
      "its lines come from the kubelet's log{}",
      role.stop.signal == SIGTERM ? "" : ", and it is stopped by TERM instead of " + signal_name(role.stop.signal));
}

}  // namespace

std::string agent_config_map_name(const Ownership& owner, const std::string& architecture) {
  // The garbage collector may not yet have removed the one of an earlier session of this name.
  return fmt::format("{}-agent-{}-{}", owner.session, architecture, owner.anchor_uid.substr(0, 8));
}

/// One node stands for all. Most accounts may not see nodes, and then the API server stands for them.
Task<> AgentSupply::look_at_nodes() {
  try {
    const Json nodes = co_await pods_.client.look("/api/v1/nodes?limit=1");
    for (const Field node : Field(nodes)["items"].items())
      likely_architecture_ = node["status"]["nodeInfo"]["architecture"].text();
    if (!likely_architecture_.empty()) co_return;
    const std::string platform = Field(co_await pods_.client.get("/version"))["platform"].text();
    likely_architecture_ = platform.substr(platform.find('/') + 1);
  } catch (const kube::ApiError& error) {
    trace(fmt::format("the nodes' architecture is unknown: {}", error.what()));
  }
}

AgentSupply::Choice& AgentSupply::choice_for(const RoleSpec& role) {
  Choice& choice = choices_[role.name + " " + role.main.image];
  if (const auto selected = role.pod.node_selector.find(architecture_label); selected != role.pod.node_selector.end()) {
    choice.architecture = selected->second;
    choice.has_tried_other = true;
  } else if (choice.architecture.empty()) {
    choice.architecture = likely_architecture_.empty() ? own_architecture() : likely_architecture_;
  }
  return choice;
}

Task<std::string> AgentSupply::config_map_for(std::string architecture) {
  const Semaphore::Permit permit = co_await creating_.acquire();
  const std::string name = agent_config_map_name(pods_.owner, architecture);
  if (config_maps_.contains(name)) co_return name;
  if (packed_agent(architecture).empty()) throw Error("this build of muster has no agent for " + architecture);
  if (!refusal_.empty()) throw Error(refusal_);
  try {
    const Json made = co_await pods_.create({"v1", "configmaps", pods_.owner.namespace_name},
                                            agent_config_map_manifest(pods_.owner, name, packed_agent(architecture)));
    config_maps_[name] = kube::meta_of(made).uid;
  } catch (const kube::ApiError& error) {
    if (error.status < 500) --pods_.not_seen_gone;
    refusal_ = fmt::format("its ConfigMap is refused: {}", error.what());
    throw Error(refusal_);
  }
  co_return name;
}

Task<AgentWay> AgentSupply::way_for(const RoleSpec& role) {
  Choice& choice = choice_for(role);
  if (choice.way.arrival == Arrival::mounted && choice.way.config_map.empty()) {
    try {
      choice.way.config_map = co_await config_map_for(choice.architecture);
    } catch (const Error& error) {
      if (choice.way.arrival == Arrival::mounted) {
        choice.way.arrival = Arrival::pushed;
        choice.first_failure = error.what();
        choice.has_tried_other = true;
        tell(fmt::format("the agent is pushed in through the image's sh, because {}", error.what()));
      }
    }
  }
  co_return choice.way;
}

Exit AgentSupply::give_up(const RoleSpec& role, const AgentWay& tried, const Exit& failure) {
  Choice& choice = choice_for(role);
  Exit again = Exit::without_status(Exit::Kind::again, {Code::agent_unfit});
  if (choice.way != tried) return again;  // Another replica was first.
  if (failure.cause.code == Code::exec_refused) {
    if (needs_contact(role)) return Exit::without_status(Exit::Kind::unavailable, failure.cause);
    choice.way.is_reachable = false;
    tell(fmt::format("{} runs without an agent, so {}: exec is refused: {}", role.name, without_agent(role),
                     failure.cause.message));
  } else if (tried.arrival == Arrival::mounted && choice.first_failure.empty()) {
    choice.first_failure = fmt::format("the one for {} from its ConfigMap {}", choice.architecture, failure.reason());
    choice.way = {Arrival::pushed, "", tried.is_reachable};
    tell(
        fmt::format("the agent is pushed into {} through the image's sh, because {}", role.name, choice.first_failure));
  } else if (const char* other = choice.architecture == "amd64" ? "arm64" : "amd64";
             !std::exchange(choice.has_tried_other, true) && !packed_agent(other).empty()) {
    choice.architecture = other;
    choice.way.arrival = Arrival::mounted;
    tell(fmt::format("that has failed too, so {} gets the agent for {} from a ConfigMap", role.name, other));
  } else {
    const std::string why = fmt::format("{}, and with the next way it {}", choice.first_failure, failure.reason());
    if (needs_contact(role) || is_idle(role))
      return Exit::without_status(Exit::Kind::unavailable, {.code = Code::no_agent, .message = why});
    choice.way = {Arrival::none};
    tell(fmt::format("{} runs without an agent, so {}: {}", role.name, without_agent(role), why));
  }
  return again;
}

void AgentSupply::tell(const std::string& text) { pods_.tell_once(text, text); }

Task<> AgentSupply::remove() {
  for (const auto& [name, uid] : std::exchange(config_maps_, {})) {
    co_await pods_.client.remove(kube::Collection{"v1", "configmaps", pods_.owner.namespace_name}.path(name),
                                 {.uid = uid});
    --pods_.not_seen_gone;
  }
}

}  // namespace muster
