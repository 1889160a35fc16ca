#include "cli/common/forwarding.hpp"

#include <fmt/core.h>

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

constexpr const char* this_machine = "127.0.0.1";

struct Target {
  std::string unit;
  /// It is empty for a port that the plan does not have.
  std::string port;
  int number = 0;

  [[nodiscard]] std::string name() const { return unit + "." + (port.empty() ? std::to_string(number) : port); }
};

/// It has the port's own number if that is free.
Listener listen_for(const Target& target) try {
  return Listener::tcp(this_machine, target.number);
} catch (const Error&) {
  return Listener::tcp(this_machine, 0);
}

/// The replica is looked up for each connection, so a replaced one is found.
Task<> forward_connection(Console& console, Coordinator& coordinator, Target target, Fd socket) {
  try {
    AsyncFd near(std::move(socket));
    const std::shared_ptr<Replica> replica =
        coordinator.has(target.unit) ? coordinator.replica_of({target.unit, 0}) : nullptr;
    if (!replica) throw Error("its replica does not run");
    co_await relay(near, *co_await replica->connect(target.number));
  } catch (const Error& error) {
    console.say(fmt::format("a connection to {} failed: {}", target.name(), error.what()));
  }
}

Task<> forward_port(Console& console, Coordinator& coordinator, Target target, bool as_json) {
  if (!co_await coordinator.ready(target.unit)) co_return;
  const TaskSpec* task = find_task(coordinator.plan(), target.unit);
  const bool is_here =
      coordinator.status().backend == "local" || (task != nullptr && task->place == TaskSpec::Place::coordinator);
  std::optional<Listener> listener;
  if (!is_here) listener = listen_for(target);
  std::string address = join_host_port(this_machine, listener ? listener->port() : target.number);
  if (is_here && !target.port.empty()) address = coordinator.address(target.unit, 0, target.port);
  const bool may_be_web = target.port.empty() || target.port == "http" || target.port == "web" || target.port == "ui";
  console.say(fmt::format("on this machine, {} is at {}{}", target.name(), may_be_web ? "http://" : "", address));
  if (as_json) {
    console.print(to_json_text(json_object({{"type", "forward"},
                                            {"time", format_time(std::chrono::system_clock::now())},
                                            {"name", target.name()},
                                            {"address", address}})) +
                  "\n");
  }
  co_await with_scope([&](Scope& scope) -> Task<> {
    while (listener) scope.spawn(forward_connection(console, coordinator, target, co_await listener->accept()));
  });
}

}  // namespace

Task<> relay(ByteStream& near, ByteStream& far) {
  std::size_t received = 0;
  // A forwarded port cannot be half closed, so a client that has finished sending is served until the far side is
  // quiet.
  const auto send = [&]() -> Task<> {
    co_await pour(near, far);
    for (std::size_t seen = received + 1; std::exchange(seen, received) != received;) co_await sleep_for(10s);
  };
  co_await race(pour(far, near, [&received] { ++received; }), send());
}

Task<> forward_ports(Console& console, Coordinator& coordinator, std::vector<int> numbers, bool as_json) {
  const Plan& plan = coordinator.plan();
  std::vector<Target> targets;
  const auto add = [&](const auto& units) {
    for (const auto& unit : units) {
      for (const auto& [port, number] : unit.ports) targets.push_back({unit.name, port, number});
    }
  };
  if (numbers.empty()) add(plan.roles);
  if (numbers.empty()) add(plan.tasks);
  for (const int number : numbers)
    targets.push_back({find_target(plan, chief_of(plan)).value_or(muster::Target{}).name, "", number});
  if (targets.empty()) console.say("there is nothing to forward, since no role or task names `ports`");
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const Target& target : targets) scope.spawn(forward_port(console, coordinator, target, as_json));
    co_return;
  });
}

}  // namespace muster::cli
