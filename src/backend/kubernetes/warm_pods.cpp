#include "backend/kubernetes/warm_pods.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "agent/protocol/checksum.hpp"
#include "kube/agent_exec.hpp"
#include "kube/pod.hpp"
#include "kube/watch.hpp"
#include "plan/stored_names.hpp"
#include "process/conversation.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"
#include "store/runs.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr Duration agent_patience = 15s;
/// No kubelet confirms the end of a pod on a lost node.
constexpr Duration removal_patience = 15s;

std::optional<Legacy> unlocked(const AnchorObject& anchor, const std::string& key) try {
  return unlock_legacy(anchor, key);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Labels design_of(const RoleSpec& role) {
  RoleSpec rest = without_program({role}).role;
  rest.main.image.clear();
  rest.main.resources = {};
  rest.replicas = needs_keeper(role) ? 1 : 0;
  rest.files = rest.collect = {};
  rest.setup = {};
  rest.restart = {};
  return {{"image", role.main.image},
          {"resources", to_json_text(fields::write(role.main.resources))},
          {"settings", hex_encode(agent::Checksum::of(to_json_text(fields::write(rest))))}};
}

std::string misfit(const Labels& of_pod, const Labels& wanted) {
  for (const auto& [part, value] : wanted) {
    if (!of_pod.contains(part) || of_pod.at(part) != value)
      return fmt::format("its {} {} changed", part, part.ends_with('s') ? "have" : "has");
  }
  return "";
}

ReplicaRequest without_program(ReplicaRequest request) {
  request.role.main.command.clear();
  request.role.main.env.clear();
  return request;
}

WarmKeys::WarmKeys(kube::Client& client, const SessionOptions& options, const std::string& session)
    : client_(client),
      via_kubectl_(options.exec_via_kubectl),
      file_(fmt::format("{}/{}.{}", warm_keys_folder(options.state_folder), session, client.namespace_name())) {}

Task<bool> WarmKeys::recall() {
  recalled_ = co_await run_blocking([file = file_] {
    std::error_code absent;
    return std::filesystem::exists(file, absent) ? read_file(file) : "";
  });
  co_return !recalled_.empty();
}

Task<std::optional<Legacy>> WarmKeys::open(AnchorObject anchor) {
  if (std::optional<Legacy> legacy = unlocked(anchor, recalled_)) co_return legacy;
  co_return unlocked(anchor, co_await ask_an_agent(anchor));
}

Task<std::string> WarmKeys::ask_an_agent(AnchorObject anchor) {
  std::string key;
  const auto ask = [&](std::shared_ptr<AgentClient> agent) -> Task<> {
    // With the epoch 0, the agent does not wait to hear from a coordinator.
    const auto channel = co_await agent->ask(agent::Kind::holder, agent::encode(std::int64_t{0}));
    key = agent::decode<agent::Holder>(co_await channel->expect(agent::Kind::done)).state_key;
  };
  const std::string& place = client_.namespace_name();
  for (const Json& object : (co_await client_.list(kube::pods(place), owned_by_anchor(anchor.meta.uid))).items) {
    const kube::Pod pod = kube::read_pod(object);
    const std::string main = pod.meta.annotation(main_container_annotation);
    if (!pod.container(main).running || pod.meta.deleting || !key.empty()) continue;
    const kube::AgentExec exec{.container = {place, pod.meta.name, main},
                               .path = agent_path,
                               .arguments = {"connect", agent_socket(main)},
                               .via_kubectl = via_kubectl_};
    try {
      co_await with_timeout(agent_patience,
                            visit([&](Talk talk) { return kube::exec_agent(client_, exec, std::move(talk)); }, ask));
    } catch (const Error& error) {
      trace(fmt::format("the agent of {} cannot be asked for its key: {}", pod.meta.name, error.what()));
    }
  }
  co_return key;
}

Task<> WarmKeys::keep(std::string key) {
  try {
    co_await run_blocking([file = file_, key = std::move(key)] {
      make_private_folder(std::filesystem::path(file).parent_path());
      replace_file(file, key);
    });
  } catch (const Error& error) {
    trace(fmt::format("the next run has to ask an agent for the key: {}", error.what()));
  }
}

Task<> WarmKeys::forget() {
  if (!recalled_.empty()) co_await run_blocking([file = file_] { remove_tree(file); });
}

Task<> remove_idle_pod(kube::Client& client, kube::Meta pod) {
  const kube::Collection pods = kube::pods(pod.namespace_name);
  for (const int grace : {1, 0}) {
    if (!co_await client.remove(pods.path(pod.name), {.uid = pod.uid, .grace_seconds = grace})) co_return;
    if (co_await with_timeout(grace == 0 ? Duration::max() : removal_patience,
                              kube::await_removal(client, pods, pod.name, pod.uid)))
      co_return;
  }
}

}  // namespace muster
