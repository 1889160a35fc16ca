#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {
namespace {

struct Options {
  Duration older_than = std::chrono::days(7);
  bool dry_run = false;
  Place place;
};

Task<int> prune(Context& context, const Options& options) {
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  const WallTime limit = std::chrono::system_clock::now() - options.older_than;
  int count = 0;
  for (const JobStatus& job : co_await jobs->list(false)) {
    if (!job.is_job() || !job.ended || job.ended > limit) continue;
    // Its coordinator is still there, and goes by itself once the results have been fetched or have expired.
    if (job.results && !job.record) continue;
    if (!options.dry_run) co_await jobs->discard(job);
    context.console.print(printable((options.place.all_namespaces ? job.namespace_name + "/" : "") + job.name + "\n"));
    ++count;
  }
  context.console.say(
      fmt::format("{} {} finished job{}", options.dry_run ? "would remove" : "removed", count, count == 1 ? "" : "s"));
  co_return 0;
}

}  // namespace

void add_prune(Command& muster) {
  Command& command = muster.add_command("prune", "Remove jobs that have finished some time ago",
                                        {"muster prune --older-than 1d -A", "muster prune --dry-run"});
  Options& options = command.runs(prune);
  command.add("-s,--older-than", options.older_than, "Remove what ended longer ago than this; 7d unless given");
  command.add("--dry-run", options.dry_run, "Only say what would be removed");
  add_all_namespaces_flag(command, options.place);
  add_type_flag(command, options.place);
  add_place_flags(command, options.place);
}

}  // namespace muster::cli
