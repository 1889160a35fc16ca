#include "process/process.hpp"

#include <fmt/core.h>

#include "runtime/text.hpp"

namespace muster {

std::string Captured::said() const { return std::string(trim(err.empty() ? out : err).substr(0, 1000)); }

std::string Captured::complaint() const {
  return fmt::format("{}{}{}{}{}", exit.reason(), said().empty() ? "" : ": ", said(), exit.hint().empty() ? "" : "; ",
                     exit.hint());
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
