#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/context.hpp"
#include "jobs/local/local_jobs.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {

struct Options {
  Duration older_than = std::chrono::days(7);
  bool dry_run = false;
};

Task<int> gc(Context& context, const Options& options) {
  const std::vector<std::string> removed = co_await shield(
      run_blocking([options] { return collect_garbage(default_state_folder(), options.older_than, options.dry_run); }));
  for (const std::string& path : removed) context.console.print(path + "\n");
  context.console.say(fmt::format("{} {} folder{}", options.dry_run ? "would remove" : "removed", removed.size(),
                                  removed.size() == 1 ? "" : "s"));
  co_return 0;
}

}  // namespace

void add_gc(Command& muster) {
  Command& command = muster.add_command("gc", "Remove old saved logs from this machine",
                                        {"muster gc", "muster gc --older-than 12h --dry-run"});
  Options& options = command.runs(gc);
  command.add("--older-than", options.older_than, "Remove what ended longer ago than this; 7d unless given");
  command.add("--dry-run", options.dry_run, "Only say what would be removed");
}

}  // namespace muster::cli
