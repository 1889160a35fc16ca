#include "process/process.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "plan/names.hpp"
#include "runtime/file.hpp"
#include "runtime/text.hpp"

namespace muster {

Exit Exit::exited(int code) { return {Kind::exited, code, fmt::format("exited with status {}", code)}; }

Exit Exit::killed(int signal) { return {Kind::killed, 128 + signal, "was killed by signal " + signal_name(signal)}; }

Exit Exit::not_run(const std::string& program, int error_number) {
  if (error_number == ENOENT || error_number == ENOTDIR) {
    return {Kind::not_run, 127, fmt::format("could not start: the program \"{}\" was not found", program),
            "check the command's first word, and the PATH where it runs"};
  }
  return {Kind::not_run, 126,
          fmt::format("could not start: the program \"{}\" cannot be executed: {}", program, errno_text(error_number))};
}

Exit Exit::without_status(Kind kind, std::string reason, std::string hint) {
  return {kind, status_muster_failed, std::move(reason), std::move(hint)};
}

std::string Captured::complaint() const {
  const std::string_view said = trim(err.empty() ? out : err).substr(0, 1000);
  return fmt::format("{}{}{}{}{}", exit.reason, said.empty() ? "" : ": ", said, exit.hint.empty() ? "" : "; ",
                     exit.hint);
}

Task<Captured> capture(Launcher& launcher, Command command, std::function<Task<std::string>()> input) {
  constexpr std::size_t limit = std::size_t{1} << 20;
  Captured result;
  const auto keep = [&](Stream stream, std::string_view bytes) -> Task<> {
    std::string& kept = stream == Stream::err ? result.err : result.out;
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
