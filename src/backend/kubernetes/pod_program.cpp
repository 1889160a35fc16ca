// The part of a pod's life that goes through its agents: holding it until its turn, and running its programs.

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/pod_replica.hpp"
#include "plan/graph.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

bool is_shell_name(const std::string& name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::all_of(name.begin(), name.end(), fits) && std::isdigit(static_cast<unsigned char>(name.at(0))) == 0;
}

}  // namespace

Task<> PodReplica::conduct() {
  bool may_start = false;
  try {
    may_start = co_await run_until(await_turn(), changed.until([this] { return verdict_ || stopping_ || gone_; }));
  } catch (const CausedError& error) {
    // If the agent was lost because its container has ended, the pod's status tells why.
    if (error.cause.code == Code::outcome_unknown) co_return;
    is_mute_ = error.cause.code == Code::exec_refused && is_idle(request_.role) && !shape().has_hold &&
               !awaits_release(request_.role);
    if (!is_mute_) {
      conclude(pods_.supply.give_up(request_.role, agents_.setup.way,
                                    Exit::without_status(Exit::Kind::unavailable, error.cause)));
    }
    news_.notify();
  } catch (const Error& error) {
    conclude(Exit::without_status(Exit::Kind::unknown, {.code = Code::start_failed, .message = error.what()}));
  }
  if (!may_start || !is_conducted() || stopping_) co_return;
  co_await run_programs();
  if (!request_.role.collect.empty() && !shape().has_keeper)
    co_await changed.until([this] { return stopping_ || gone_; });
  co_await dismiss(agent(), 1s);
}

Task<> PodReplica::run_programs() {
  const auto may_start = [this] { return is_released_ || request_.is_only_adopted; };
  do {
    if (may_start() && std::exchange(is_due_, false)) co_await run_program();
    if (!request_.role.restart.in_place) co_return;
    co_await news_.until([&] { return (is_due_ && may_start()) || stopping_ || gone_; });
  } while (!stopping_ && !gone_);
}

Task<> PodReplica::halt() {
  is_due_ = false;
  must_stop_ = true;
  news_.notify();
  co_await news_.until([this] { return !program_runs_; });
}

Task<agent::Inspection> PodReplica::inspect(agent::Inspect wanted) {
  if (is_mute_) throw CausedError({Code::no_agent});
  const std::shared_ptr<AgentClient> own = agent();
  co_return co_await own->inspect(wanted);
}

Task<> PodReplica::await_turn() {
  if (!request_.must_exist) co_await pods_.gang.quorum(group_);
  news_.notify();
  try {
    if (shape().has_hold) co_await end_hold();
  } catch (const CausedError& error) {
    // The predecessor has ended the hold already.
    if (!is_inherited_ || error.cause.code != Code::outcome_unknown) throw;
  }
  if (!shape().is_wrapped) {
    // Its results will need the keeper, which must be pushed in while there is time.
    if (shape().has_keeper && agents_.setup.way.arrival == AgentWay::Arrival::pushed) keeper();
    co_return;
  }
  co_await agent()->reached();
  agent_trouble_ = {};
  news_.notify();
  co_await admitted_.wait();
  co_await news_.until([this] { return is_released_ || request_.is_only_adopted; });
}

Task<> PodReplica::end_hold() {
  const std::shared_ptr<AgentClient> holder = agents_.in(hold_container);
  co_await holder->reached();
  agent_trouble_ = {};
  co_await admitted_.wait();
  if (request_.is_only_adopted) co_await forever();
  co_await write_hosts(holder);
  co_await dismiss(holder, 100ms);
}

Task<> PodReplica::write_hosts(std::shared_ptr<AgentClient> agent) {
  if (!shape().writes_hosts || request_.is_only_adopted || written_hosts_ == request_.hosts) co_return;
  std::string lines;
  for (const auto& [name, address] : request_.hosts) lines += fmt::format("{}\t{}\n", address, name);
  co_await (co_await agent->ask(agent::Kind::hosts, lines))->expect(agent::Kind::done);
  written_hosts_ = request_.hosts;
}

Task<> PodReplica::dismiss(std::shared_ptr<AgentClient> agent, Duration riders_patience) {
  co_await pods_.routes.wind_down(*agent, riders_patience);
  try {
    co_await agent->dismiss();
  } catch (const Error& error) {
    trace(fmt::format("an agent of {} has gone without being dismissed: {}", name_, error.what()));
  }
}

Command PodReplica::changes_to_spec() const {
  Command command = command_of(request_, request_.role.main);
  command.workdir.clear();
  if (status.is_warm) return command;
  Command known = is_inherited_ ? unchanging_part_of(request_) : in_spec_;
  for (const std::string& name : request_.role.main.private_env) known.env.erase(name);
  if (command.argv == known.argv) command.argv.clear();
  // The shell that waits for a pushed agent drops the variables whose names it could not use.
  const bool had_shell = agents_.setup.way.arrival == AgentWay::Arrival::pushed;
  std::erase_if(command.env, [&](const auto& entry) {
    const auto found = known.env.find(entry.first);
    return found != known.env.end() && found->second == entry.second && (!had_shell || is_shell_name(entry.first));
  });
  return command;
}

Task<> PodReplica::run_program() {
  ProcessIo io = request_.io(main_);
  io.output = [this, output = io.output](Origin from, std::string_view bytes) -> Task<> {
    ++deliveries_begun_;
    co_await output(from, bytes);
    ++deliveries_ended_;
  };
  io.started = [this] {
    program_has_started_ = true;
    has_been_idle_ = false;
    news_.notify();
  };
  io.warned = [this, warned = io.warned](const agent::Message& warning) {
    status.doomed = status.doomed || warning.kind == agent::Kind::terminating;
    warned(warning);
    news_.notify();
  };
  program_runs_ = true;
  const AtExit at_the_end([this] {
    program_runs_ = false;
    news_.notify();
  });
  const auto run = [&]() -> Task<std::optional<agent::Ending>> {
    if (!request_.must_exist) co_await write_hosts(agent());
    co_return co_await agent()->run_role(changes_to_spec(), io);
  };
  try {
    const std::optional<agent::Ending> ending =
        (co_await run_until(run(), news_.until([this] { return must_stop_; }))).value_or(std::nullopt);
    // Only the pod's status tells why a program was interrupted, or why its agent was lost.
    if (ending && ending->interrupted) status.doomed = true;
    if (!ending || ending->interrupted) co_return;
    const std::vector<Value>& words = request_.role.main.command;
    only_program_has_ended_ = !verdict_;
    conclude(exit_from(*ending, words.empty() ? "" : request_.evaluate(words.front())), main_);
  } catch (const Error& error) {
    if (kube::cause_of(error).code == Code::outcome_unknown) co_return;
    conclude(Exit::without_status(Exit::Kind::unknown, {.code = Code::start_failed, .message = error.what()}));
  }
}

Exit PodReplica::exit_from(const agent::Ending& ending, const std::string& program) const {
  Exit exit = to_exit(ending, program, command_of(request_, request_.role.main).workdir);
  if (exit.cause.code == Code::program_not_found && program == "sh")
    return {Exit::Kind::unavailable, 127, {Code::no_shell, "the image " + request_.role.main.image}};
  if (!ending.out_of_memory || exit.ok()) return exit;
  kube::Pod as_it_will_be = pod_;
  for (kube::PodContainer& container : as_it_will_be.containers) {
    if (container.name == main_) container.terminated = {.code = exit.status, .reason = "OOMKilled", .has_run = true};
  }
  return kube::diagnose(as_it_will_be, main_).containers_exit.value_or(exit);
}

bool PodReplica::agent_could_not_start() const {
  const Exit& exit = *state_.exit;
  if (!shape().has_resident_in(state_.culprit, main_) || status.ready || program_has_started_) return false;
  if (const std::shared_ptr<AgentClient> agent = agents_.find(state_.culprit); agent && agent->was_reached())
    return false;
  // The runtime gives 1 or 255 for a file of another architecture. These two signals are the kubelet's.
  if (exit.cause.code == Code::exited)
    return !exit.ok() && exit.status != 128 + SIGTERM && exit.status != 128 + SIGKILL;
  return exit.kind == Exit::Kind::not_run || exit.cause.code == Code::no_shell ||
         (exit.cause.code == Code::start_failed && contains(exit.cause.message, agent_path));
}

/// An agent that is well tells of its program's end before it exits, and that would have been the verdict.
bool PodReplica::agent_was_killed() const {
  const Exit& exit = *verdict_->exit;
  return is_conducted() && program_has_started_ && verdict_->culprit == main_ && exit.cause.code == Code::exited &&
         exit.status == 128 + SIGKILL;
}

void PodReplica::conclude(Exit exit, std::string culprit) {
  if (!verdict_) verdict_ = {.exit = std::move(exit), .culprit = std::move(culprit)};
  news_.notify();
}

Task<Exit> PodReplica::run(Command command, ProcessIo io) {
  const Exit exit = co_await agent()->run(std::move(command), std::move(io));
  // If the pod is ending, its status will say why in a moment.
  if (exit.kind == Exit::Kind::unknown &&
      co_await with_timeout(request_.role.stop.grace + 3s, changed.until([this] { return verdict_ || stopping_; }))) {
    co_await with_timeout(30s, changed.until([this] { return status.exit || stopping_; }));
  }
  co_return exit;
}

Task<bool> PodReplica::listens_on(int port) { return agent()->listens_on(port); }

Task<std::unique_ptr<ByteStream>> PodReplica::connect(int port) { return agent()->connect("", port); }

}  // namespace muster
