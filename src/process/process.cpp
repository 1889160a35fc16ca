#include "process/process.hpp"

#include <fmt/core.h>

#include "agent/protocol/messages.hpp"
#include "runtime/file.hpp"

namespace muster {

agent::Program to_program(Command command) {
  return {.argv = std::move(command.argv),
          .env = std::move(command.env),
          .workdir = std::move(command.workdir),
          .stop_signal = command.stop.signal,
          .grace_ms = command.stop.grace / std::chrono::milliseconds(1),
          .awaits_descendants = command.awaits_descendants,
          .name = std::move(command.name),
          .is_only_adopted = command.is_only_adopted};
}

Exit to_exit(const agent::Ending& ending, const std::string& program, const std::string& workdir) {
  using How = agent::Ending::How;
  // Whoever stops a program does not ask for its exit, so this was the doing of an earlier coordinator.
  if (ending.was_stopped) return Exit::without_status(Exit::Kind::again, {Code::coordinator_lost});
  if (ending.how == How::exited) return Exit::exited(ending.value);
  if (ending.how == How::killed) return Exit::killed(ending.value);
  if (ending.how == How::not_run) return Exit::not_run(program, ending.value);
  if (ending.how != How::bad_folder) return Exit::outcome_unknown("its guard process was killed");
  return Exit::without_status(Exit::Kind::unavailable,
                              {.code = Code::bad_workdir, .subject = workdir, .message = errno_text(ending.value)});
}

std::string Captured::said() const { return std::string(trim(err.empty() ? out : err).substr(0, 1000)); }

std::string Captured::complaint() const {
  return fmt::format("{}{}{}{}{}", exit.reason(), said().empty() ? "" : ": ", said(), exit.hint().empty() ? "" : "; ",
                     exit.hint());
}

Task<Captured> capture(Launcher& launcher, Command command, std::function<Task<std::string>()> input) {
  constexpr std::size_t limit = std::size_t{1} << 20;
  Captured result;
  const auto keep = [&](Origin from, std::string_view bytes) -> Task<> {
    std::string& kept = from.stream == Stream::err ? result.err : result.out;
    kept += bytes.substr(0, limit - kept.size());
    co_return;
  };
  result.exit = co_await launcher.run(std::move(command), {.output = keep, .input = std::move(input)});
  co_return result;
}

Command shell_command(std::string_view script, const std::vector<std::string>& arguments) {
  Command command{.argv = {"sh", "-c", std::string(script), "sh"}};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

}  // namespace muster
