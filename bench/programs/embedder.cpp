// embedder NAMESPACE SESSION_FILE [FILE]
// Runs the session until SIGTERM, and prints "ready". On each SIGUSR1 it sends FILE to the first role, and prints
// "delivered". On each SIGUSR2 it adds a task to that role, and prints how many milliseconds its first line took.

#include <fstream>
#include <iostream>
#include <muster/session.hpp>
#include <sstream>

namespace {

muster::Task<> heed_signals(muster::Session& session, muster::Notifier& lines, std::string role, std::string file) {
  muster::Signals signals{SIGTERM, SIGUSR1, SIGUSR2};
  for (int number = 0; (number = co_await signals.next()) != SIGTERM;) {
    if (number == SIGUSR1) {
      co_await session.deliver(role, file, "");
      std::cout << "delivered\n" << std::flush;
      continue;
    }
    const muster::TaskSpec task{
        .name = "echo", .place = muster::TaskSpec::Place::each, .role = role, .command = {"echo", "there"}};
    const muster::TimePoint began = muster::now();
    session.add(task);
    co_await lines.wait();
    const std::chrono::duration<double, std::milli> taken = muster::now() - began;
    co_await session.remove(task.name);
    std::cout << "first line after " << taken.count() << '\n' << std::flush;
  }
  session.stop("stopped");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::ostringstream text;
  text << std::ifstream(argv[2]).rdbuf();
  const muster::Plan plan = muster::parse_plan(text.str(), argv[2]);
  muster::Loop loop;
  muster::Notifier lines;
  muster::SessionOptions options{.namespace_name = argv[1]};
  options.on_log = [&](const muster::LogLines&) { lines.notify(); };
  options.on_event = [](const muster::Event& event) {
    if (event.type == muster::Event::Type::ready) std::cout << "ready\n" << std::flush;
  };

  muster::Session session(plan, options);
  const muster::Outcome outcome = loop.run(
      muster::alongside(session.run(), heed_signals(session, lines, plan.roles.at(0).name, argc > 3 ? argv[3] : "")));
  std::cout << outcome.reason << '\n';
  return outcome.status;
}
