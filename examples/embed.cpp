// Runs a session through the library, and adds a task to it while it runs.
// With --kubernetes IMAGE, it runs on the current context's cluster instead of this machine.

#include <iostream>
#include <muster/session.hpp>

using muster::Task;

namespace {

Task<> greet_once_ready(muster::Session& session) {
  if (!co_await session.ready("worker")) co_return;
  session.add(muster::TaskSpec{
      .name = "greet",
      .place = muster::TaskSpec::Place::each,
      .role = "worker",
      .command = {"echo", "hello from replica", muster::Reference{muster::Reference::Kind::index}},
  });
  if (co_await session.ready("greet")) session.stop("every replica has greeted");
}

}  // namespace

int main(int argc, char** argv) {
  const bool on_cluster = argc == 3 && std::string_view(argv[1]) == "--kubernetes";
  muster::Plan plan{.name = "embedded"};
  plan.roles.push_back({.name = "worker", .replicas = 2, .main = {.image = on_cluster ? argv[2] : ""}});

  muster::SessionOptions options{.local = !on_cluster};
  options.on_log = [](const muster::LogLines& lines) { std::cout << lines.source << ": " << lines.text; };

  muster::Loop loop;
  muster::Session session(plan, options);
  const muster::Outcome outcome = loop.run(muster::alongside(session.run(), greet_once_ready(session)));
  std::cout << outcome.reason << '\n';
  return outcome.status;
}
