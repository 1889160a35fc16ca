#include <fmt/core.h>

#include "cli/attached.hpp"

#include <sys/stat.h>
#include "cli/progress.hpp"
#include "control/server.hpp"
#include "jobs/records.hpp"
#include "plan/session_file.hpp"
#include "session/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

Task<> serve_control(control::Server& server, Coordinator& coordinator, Console& console) {
  try {
    co_await server.run(coordinator);
  } catch (const Error& error) {
    console.say(fmt::format("there is no control socket: {}", error.what()));
  }
}

}  // namespace

Task<> await_hang_up(std::optional<int> fd) {
  if (!fd) co_return co_await forever();
  AsyncFd lifeline{Fd(*fd)};
  while (!(co_await lifeline.read()).empty()) continue;
}

Task<int> run_attached(Context& context, Plan plan, SessionOptions options, Driver* driver) {
  Console& console = context.console;
  const LogFilter filter = context.log_filter();
  const LogStyle style = context.log_style();

  Progress progress(console, plan.name);
  control::Server control;

  options.on_log = [&, storage = std::string()](LogLines lines) mutable {
    if (driver != nullptr) driver->hear(lines);
    lines.text = filter.apply(lines, storage);
    if (!lines.text.empty()) console.print(lines, style);
  };
  options.log_room = [&] { return console.out().room(); };
  options.on_event = [&](const Event& event) {
    progress.show(event);
    control.publish(event);
    if (driver != nullptr) driver->on_event(event);
    if (style.json) console.print(to_json_text(to_json(event)) + "\n");
  };
  if (struct stat kind{};
      context.arguments.lifeline && (::fstat(*context.arguments.lifeline, &kind) != 0 || !S_ISFIFO(kind.st_mode))) {
    throw InputError("--lifeline takes the descriptor of an open pipe");
  }
  Coordinator coordinator(std::move(plan), std::move(options));
  if (context.arguments.dry_run) {
    console.print(coordinator.dry_run());
    co_return 0;
  }

  if (driver != nullptr) {
    control.more_routes = [&](const http::Request& request) { return driver->route(coordinator, request); };
    coordinator.before_release = [&] { return driver->conclude(coordinator); };
  }
  if (style.json) {
    control.listening = [&](const std::string& socket) {
      console.print(to_json_text(json_object({{"type", "control"},
                                              {"time", format_time(std::chrono::system_clock::now())},
                                              {"name", coordinator.plan().name},
                                              {"socket", socket}})) +
                    "\n");
    };
  }
  const auto helpers = [&](Scope& scope) -> Task<> {
    scope.spawn(serve_control(control, coordinator, console));
    scope.spawn(progress.tick());
    if (driver != nullptr) scope.spawn(driver->run(coordinator));
    co_await await_hang_up(context.arguments.lifeline);
    coordinator.stop("stopped, because its lifeline was closed", 128 + SIGHUP);
  };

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
  const Outcome outcome = co_await finally(alongside(run(), with_scope(helpers)), restore(), 1s);
  co_return outcome.status;
}

Task<int> up(Context& context) {
  const Arguments& arguments = context.arguments;
  const std::string file = input_name(arguments.subject);
  const Node document = parse_document(co_await read_input(arguments.subject), file);
  Plan plan = read_plan(document, file, arguments.name);
  if (!arguments.detach) co_return co_await run_attached(context, std::move(plan), arguments.session);
  co_return co_await run_detached(context, {std::move(plan), arguments.session, spec_for_record(document),
                                            arguments.record_ttl.value_or(usual_record_ttl)});
}

}  // namespace muster::cli
