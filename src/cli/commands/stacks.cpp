#include "status/stacks.hpp"

#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string name;
  Place place;
  std::string format;
};

Task<int> show_stacks(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  const Inspections all = co_await jobs->inspect(name, {.wants_stacks = true});
  const bool is_structured = print_structured(context.console, options.format, to_json(group_stacks(all)));
  if (!is_structured) context.console.print(printable(describe_stacks(all)));
  int status = 0;
  for (const Inspected& place : all) {
    if (place.problem.empty()) continue;
    if (is_structured) context.console.say(place.name + " could not be looked into: " + place.problem);
    status = 1;
  }
  co_return status;
}

}  // namespace

void add_stacks(Command& muster) {
  Command& command = muster.add_command("stacks", "Show where each of a job's processes is, with the odd ones first",
                                        {"muster stacks demo", "muster stacks demo --local -o json"});
  Options& options = command.runs(show_stacks);
  command.add("name", options.name, "The job or session").required();
  add_output_flag(command, options.format, {"json", "yaml"});
  add_type_flag(command, options.place);
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
