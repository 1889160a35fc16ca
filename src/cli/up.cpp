#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "control/server.hpp"
#include "session/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

Task<Plan> read_plan(const Arguments& arguments) {
  const bool piped = arguments.subject == "-";
  std::string text;
  try {
    text = co_await run_blocking([path = piped ? "/dev/stdin" : arguments.subject] { return read_file(path); });
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  co_return parse_plan(text, piped ? "stdin" : arguments.subject, arguments.name);
}

Task<> serve_control(control::Server& server, Coordinator& coordinator, Console& console) {
  try {
    co_await server.run(coordinator);
  } catch (const Error& error) {
    console.say(fmt::format("there is no control socket: {}", error.what()));
  }
}

}  // namespace

Task<int> up(Context& context) {
  Console& console = context.console;
  const LogFilter filter = context.log_filter();
  const LogStyle style = context.log_style();
  Plan plan = co_await read_plan(context.arguments);
  Progress progress(console, plan.name);
  control::Server control;

  SessionOptions options = context.arguments.session;
  options.on_log = [&, storage = std::string()](LogLines lines) mutable {
    lines.text = filter.apply(lines, storage);
    if (!lines.text.empty()) console.print(lines, style);
  };
  options.log_room = [&] { return console.out().room(); };
  options.on_event = [&](const Event& event) {
    progress.show(event);
    control.publish(event);
    if (style.json) console.print(to_json_text(to_json(event)) + "\n");
  };
  Coordinator coordinator(std::move(plan), std::move(options));
  if (context.arguments.dry_run) {
    console.print(coordinator.dry_run());
    co_return 0;
  }

  auto usual_interrupt = std::exchange(context.interrupt, [&](const std::string& reason, int status, bool again) {
    coordinator.stop(reason, status);
    if (again) {
      console.say("skipping the grace periods");
      coordinator.hurry();
    }
  });
  const auto run = [&]() -> Task<Outcome> {
    Outcome outcome = co_await coordinator.run();
    co_await with_timeout(1s, control.drain());
    co_return outcome;
  };
  const auto restore = [&]() -> Task<> {
    context.interrupt = std::move(usual_interrupt);
    co_return;
  };
  const Outcome outcome = co_await finally(
      alongside(alongside(run(), serve_control(control, coordinator, console)), progress.tick()), restore(), 1s);
  co_return outcome.status;
}

}  // namespace muster::cli
