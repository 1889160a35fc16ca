// embedder NAMESPACE SESSION_FILE [FILE]
// Runs the session until SIGTERM, and prints "ready". On each SIGUSR1 it sends FILE to the first role, and prints
// "delivered".

#include <fstream>
#include <iostream>
#include <muster/session.hpp>
#include <sstream>

namespace {

muster::Task<> heed_signals(muster::Session& session, std::string role, std::string file) {
  muster::Signals signals{SIGTERM, SIGUSR1};
  while (co_await signals.next() == SIGUSR1) {
    co_await session.deliver(role, file, "");
    std::cout << "delivered\n" << std::flush;
  }
  session.stop("stopped");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::ostringstream text;
  text << std::ifstream(argv[2]).rdbuf();
  const muster::Plan plan = muster::parse_plan(text.str(), argv[2]);
  muster::SessionOptions options{.namespace_name = argv[1]};
  options.on_event = [](const muster::Event& event) {
    if (event.type == muster::Event::Type::ready) std::cout << "ready\n" << std::flush;
  };

  muster::Loop loop;
  muster::Session session(plan, options);
  const muster::Outcome outcome =
      loop.run(muster::alongside(session.run(), heed_signals(session, plan.roles.at(0).name, argc > 3 ? argv[3] : "")));
  std::cout << outcome.reason << '\n';
  return outcome.status;
}
