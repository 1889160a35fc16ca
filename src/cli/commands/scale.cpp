#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string role;
  int replicas = 0;
  Place place;
};

Task<int> scale(Context& context, const Options& options) {
  const std::vector<std::string> parts = split(options.role, '/');
  if (parts.size() != 2) throw InputError("name the role as SESSION/ROLE, as in mars/worker");
  if (options.replicas < 1)
    throw InputError(
        fmt::format("{} is not between 1 and 10000; `muster delete` ends a whole session", options.replicas));
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  co_await jobs->scale(session_name(parts[0]), parts[1], options.replicas);
  context.console.say(fmt::format("{} has {} replica{}", parts[1], options.replicas, options.replicas == 1 ? "" : "s"));
  co_return 0;
}

}  // namespace

void add_scale(Command& muster) {
  Command& command = muster.add_command("scale", "Add replicas to a session's role, or remove its last ones",
                                        {"muster scale mars/worker 8"});
  Options& options = command.runs(scale);
  command.add("role", options.role, "SESSION/ROLE").required();
  command.add("replicas", options.replicas, "How many it is to have").required();
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
