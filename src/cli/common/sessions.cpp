#include "cli/common/sessions.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <limits>

#include "cli/common/forwarding.hpp"
#include "cli/terminal/progress.hpp"
#include "control/server.hpp"
#include "plan/names.hpp"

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

SessionOptions SessionFlags::options() const {
  SessionOptions options = given;
  options.local = place.local;
  options.kubeconfig = place.cluster.kubeconfig;
  options.context = place.cluster.context;
  options.namespace_name = place.cluster.namespace_name;
  options.exec_via_kubectl = place.execs_via_kubectl();
  options.save_logs = !no_save;
  return options;
}

void add_recovery_flags(Command& command, RecoveryFlags& flags) {
  command.add("--in-place", flags.in_place, "Restart only the programs, and keep the pods and their workspaces");
  command.add("--stall", flags.stall,
              "If no program writes for this long, print their stacks, and restart or fail with 124");
}

void add_queue_flag(Command& command, std::string& queue) {
  command.add("--queue", queue, "Wait until this queue of Kueue or Volcano admits all pods together").form("NAME");
}

void add_timeout_flag(Command& command, Duration& timeout) {
  command.add("--timeout", timeout, "How long start-up may take; 10m unless given, 0 for no limit");
}

void add_dry_run_flag(Command& command, bool& dry_run) {
  command.add("--dry-run", dry_run, "Print the manifests, and create nothing");
}

void add_session_flags(Command& command, SessionFlags& flags) {
  add_place_flags(command, flags.place);
  add_log_view_flags(command, flags.view);
  add_session_settings(command, flags);
}

void add_session_settings(Command& command, SessionFlags& flags) {
  SessionOptions& given = flags.given;
  command.topic("The session");
  command.add("--keep-on-failure", given.keep_on_failure,
              "Hold a failed session for this long, so that exec and cp can look into it");
  command.add("--take-over", given.take_over, "Replace a session of the same name in the cluster");
  command.add("--identity", given.identity, "Replace a session of the same name if it has this identity too");
  command.add("--lease", given.lease, "How long the cluster keeps the session once muster is silent; 10m unless given");
  command.add("--no-save", flags.no_save, "Do not save the logs");
  command.add("--node-address", given.node_address, "The host in NodePort endpoints, instead of a node's own address");
  command.add("--lifeline", flags.lifeline, "Stop when the pipe with this descriptor is closed")
      .between(0, std::numeric_limits<int>::max())
      .form("FD");
  add_exec_via_flag(command, flags.place);
}

void add_forward_flag(Command& command, SessionFlags& flags) {
  command.add(
      "--forward", flags.forward,
      "Forward the ports that the session names to this machine, and print their addresses; `run` takes --port");
}

void check_attached(const SessionFlags& flags) {
  std::ignore = flags.view.filter();
  if (struct stat kind{}; flags.lifeline && (::fstat(*flags.lifeline, &kind) != 0 || !S_ISFIFO(kind.st_mode)))
    throw InputError("--lifeline takes the descriptor of an open pipe");
}

kube::ConfigChoice cluster_of(const SessionOptions& options) {
  return {options.kubeconfig, options.context, options.namespace_name};
}

ChooseDestination destination_for(Context& context, SessionOptions options, bool dry_run) {
  return [&context, options = std::move(options), dry_run](std::string from_document) -> Task<Destination> {
    kube::ConfigChoice choice = cluster_of(options);
    std::string& chosen = choice.namespace_name;
    if (!chosen.empty() && !from_document.empty() && chosen != from_document)
      context.console.say(fmt::format("using the namespace {}, instead of the file's {}", chosen, from_document));
    if (chosen.empty()) chosen = from_document;
    if (!chosen.empty() && !is_dns_label(chosen)) throw InputError("\"" + chosen + "\" is not a namespace's name");
    const std::optional<kube::Config> config =
        options.local ? std::nullopt : co_await ask_unless_dry(dry_run, read_kubeconfig(choice));
    if (!config) co_return Destination{nullptr, chosen};
    const Duration patience = options.timeout > 0s ? options.timeout : Duration::max();
    co_return Destination{std::make_shared<kube::Client>(*config, context.notice(), patience), config->namespace_name};
  };
}

Task<> await_hang_up(std::optional<int> fd) {
  if (!fd) co_return co_await forever();
  AsyncFd lifeline{Fd(*fd)};
  while (!(co_await lifeline.read()).empty()) continue;
}

Task<> print_manifests(Console& console, const Coordinator& coordinator) {
  const char* separator = "";
  for (const Described& objects : coordinator.manifests()) {
    for (int index = 0; index < objects.count; ++index) {
      console.print(std::exchange(separator, "---\n"));
      console.print(to_yaml(objects.make(index)));
      co_await console.room();
      co_await yield();  // A signal is heard here.
    }
  }
}

Task<int> run_attached(Context& context, SessionFlags flags, Plan plan, SessionOptions options, Driver* driver,
                       Succession succession, Seat seat) {
  check_attached(flags);
  Console& console = context.console;
  const LogFilter filter = flags.view.filter();
  const LogStyle style = flags.view.style(console);

  const bool draws_bars = console.is_one_screen() && !style.json;
  Progress progress(console, seat.label.empty() ? plan.name : seat.label);
  progress.is_brief = seat.is_brief;
  control::Server control;

  std::string storage;
  const auto labelled = [&](std::string_view source) {
    return (seat.label.empty() ? "" : seat.label + " ").append(source);
  };
  const auto show = [&](LogLines lines) {
    lines.text = filter.apply(lines, storage);
    const std::string source = seat.label.empty() ? "" : labelled(lines.source);
    if (!source.empty()) lines.source = source;
    if (!lines.text.empty()) console.print(lines, style);
  };
  const auto print_event = [&](JsonObject event) {
    if (!seat.label.empty()) event["run"] = seat.label;
    console.print(to_json_text(event) + "\n");
  };
  options.on_log = [&](const LogLines& lines) {
    if (driver != nullptr) driver->hear(lines);
    if (!draws_bars) show(lines);
  };
  options.log_room = [&] { return console.out().room(); };
  options.on_event = [&](const Event& event) {
    progress.show(event);
    control.publish(event);
    if (driver != nullptr) driver->on_event(event);
    if (style.json) print_event(to_json(event));
  };
  Coordinator coordinator(std::move(plan), std::move(options), seat.make, std::move(succession));
  if (flags.dry_run) {
    co_await print_manifests(console, coordinator);
    co_return 0;
  }

  if (draws_bars) {
    coordinator.journal().screen = [&](LogLines lines, std::string_view bar) {
      show(lines);
      const std::string line = std::string(bar) + "\n";
      lines.text = line;
      console.show_bar(labelled(lines.source), bar.empty() || filter.apply(lines, storage).empty() ? "" : bar);
    };
  }
  if (context.debuggers.are_possible() && !style.json)
    coordinator.on_breakpoint = [&](std::unique_ptr<ByteStream> caller) {
      return context.debuggers.attend(std::move(caller));
    };
  if (driver != nullptr) {
    control.more_routes = [&](const http::Request& request) { return driver->route(coordinator, request); };
    coordinator.before_release = [&] { return driver->before_release(coordinator); };
    driver->before_run(coordinator, control);
  }
  if (style.json) {
    control.listening = [&](const std::string& socket) {
      print_event(json_object({{"type", "control"},
                               {"time", format_time(std::chrono::system_clock::now())},
                               {"name", coordinator.plan().name},
                               {"socket", socket}}));
    };
  }
  const auto helpers = [&](Scope& scope) -> Task<> {
    scope.spawn(serve_control(control, coordinator, console));
    scope.spawn(progress.tick());
    if (driver != nullptr) scope.spawn(driver->run(coordinator));
    if (flags.forward) scope.spawn(forward_ports(console, coordinator, flags.forwarded_numbers, style.json));
    co_await await_hang_up(flags.lifeline);
    coordinator.stop("stopped, because its lifeline was closed", 128 + SIGHUP);
  };

  Interrupt& interrupt = seat.interrupt != nullptr ? *seat.interrupt : context.interrupt;
  auto usual_interrupt = std::exchange(interrupt, [&](const std::string& reason, int status, bool again) {
    if (driver != nullptr && driver->interrupted(status)) return;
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
    interrupt = std::move(usual_interrupt);
    co_return;
  };
  const Outcome outcome = co_await finally(alongside(run(), with_scope(helpers)), restore(), 1s);
  co_return outcome.status;
}

}  // namespace muster::cli
