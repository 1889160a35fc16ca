#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/common/place.hpp"
#include "cli/terminal/status_text.hpp"
#include "cli/terminal/table.hpp"
#include "jobs/inspect/node_gpus.hpp"
#include "plan/quantity.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string of;
  std::string name;
  bool watch = false;
  Place place;
  std::string format;
};

Task<int> top_nodes(Context& context, const Options& options) {
  if (options.place.local) throw InputError("there are no nodes with --local");
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  JsonArray all;
  std::vector<Row> rows{{"NAME", "ADDRESS", "ROLES", "STATUS", "GPU(TOTAL)", "GPU(ALLOCATED)"}};
  for (const NodeGpus& node : co_await list_node_gpus(*client)) {
    all.emplace_back(JsonObject{{"name", node.name},
                                {"address", node.address},
                                {"roles", node.roles},
                                {"status", node.status},
                                {"gpus", node.gpus},
                                {"gpus_allocated", node.gpus_allocated}});
    rows.push_back({node.name, node.address, node.roles.empty() ? "-" : node.roles, node.status,
                    std::to_string(node.gpus), std::to_string(node.gpus_allocated)});
  }
  if (!print_structured(context.console, options.format, all)) context.console.print(format_table(rows));
  co_return 0;
}

std::string table_of(const Inspections& all) {
  std::vector<Row> rows{{"NAME", "CPU", "MEMORY", "LIMIT", "PEAK", "GPUS"}};
  for (const Inspected& place : all) {
    const agent::Usage& usage = place.found.usage;
    std::vector<std::string> gpus;
    gpus.reserve(usage.gpus.size());
    for (const agent::Gpu& gpu : usage.gpus) {
      gpus.push_back(fmt::format("{}: {}{}", gpu.index,
                                 gpu.busy_percent < 0 ? "-" : fmt::format("{}%", gpu.busy_percent),
                                 gpu.memory < 0 || gpu.memory_size < 0
                                     ? ""
                                     : fmt::format(" {}/{}", format_bytes(gpu.memory), format_bytes(gpu.memory_size))));
    }
    const std::string limit = usage.memory_limit == 0 ? "-"
                                                      : fmt::format("{} ({}%)", format_bytes(usage.memory_limit),
                                                                    usage.memory * 100 / usage.memory_limit);
    rows.push_back(!place.problem.empty()
                       ? Row{place.name, "-", "-", "-", "-", place.problem}
                       : Row{place.name, fmt::format("{}m", usage.millicores), format_bytes(usage.memory), limit,
                             format_bytes(usage.peak_memory), gpus.empty() ? "-" : join(gpus, ", ")});
  }
  return format_table(rows);
}

/// On a terminal the table is drawn again in its place, until the job has ended.
Task<int> top_replicas(Context& context, const Options& options, std::string name) {
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  Console& console = context.console;
  const bool redraws = options.format.empty() && console.has_status_block() && ::isatty(STDOUT_FILENO) == 1;
  for (bool is_first = true; is_first || redraws || options.watch; is_first = false) {
    if (!is_first) co_await sleep_for(std::chrono::milliseconds(1500));
    Inspections all;
    try {
      all = co_await jobs->inspect(name, {.wants_usage = true});
    } catch (const Error& error) {
      if (is_first) throw;
      console.show_status({});
      console.say(error.what());
      co_return dynamic_cast<const NotFound*>(&error) != nullptr ? 0 : 1;
    }
    if (!is_first && !redraws && options.format != "json") console.print(options.format == "yaml" ? "---\n" : "\n");
    if (redraws) {
      console.show_status(split(trim(table_of(all)), '\n'));
    } else if (!print_structured(console, options.format, to_json(all))) {
      console.print(table_of(all));
    }
    co_await console.room();
  }
  co_return 0;
}

Task<int> top(Context& context, const Options& options) {
  const bool is_of_jobs = options.of.empty() || options.of == "job" || options.of == "jobs";
  const bool is_of_nodes = options.of == "node" || options.of == "nodes";
  if (!is_of_jobs && !options.name.empty()) throw InputError("give one name, as in `muster top demo`");
  if (const std::string name = is_of_jobs || is_of_nodes ? options.name : options.of; !name.empty())
    co_return co_await top_replicas(context, options, session_name(name));
  if (options.watch) throw InputError("--watch is for the replicas of one job, as in `muster top demo -w`");
  if (is_of_nodes) co_return co_await top_nodes(context, options);
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  JsonArray shown;
  std::vector<Row> rows{{"NAMESPACE", "NAME", "STATUS", "TYPE", "AGE", "GPU(REQUESTED)", "GPU(ALLOCATED)", "NODE"}};
  std::int64_t requested = 0;
  std::int64_t allocated = 0;
  for (const JobStatus& job : co_await jobs->list(false)) {
    const std::int64_t held = job.gpus_allocated.value_or(0);
    // A parameter server can hold its GPUs after the job has finished.
    if (job.ended && held == 0) continue;
    shown.emplace_back(to_json(job));
    requested += job.gpus_requested;
    allocated += held;
    rows.push_back({job.namespace_name, job.name, phase_name(job.phase), job.type, age_of(job.started),
                    std::to_string(job.gpus_requested), std::to_string(held), job.node});
  }
  if (print_structured(context.console, options.format, shown)) co_return 0;
  for (Row& row : rows) {
    if (!options.place.all_namespaces) row.erase(row.begin());
  }
  if (!shown.empty()) context.console.print(format_table(rows));
  context.console.say(fmt::format("{} of {} requested GPUs are allocated", allocated, requested));
  co_return 0;
}

}  // namespace

void add_top(Command& muster) {
  Command& command = muster.add_command("top", "Show what a job's replicas use, or the GPUs of all jobs or nodes",
                                        {"muster top demo", "muster top -A", "muster top node"});
  Options& options = command.runs(top);
  command.add("of", options.of, "A job's name, or one of the words job, jobs, node and nodes; job unless given");
  command.add("name", options.name, "After the word job, a name that is one of those words itself");
  command.add("-w,--watch", options.watch, "Go on showing a job's replicas, also when that is not on a terminal");
  add_all_namespaces_flag(command, options.place);
  add_type_flag(command, options.place);
  add_output_flag(command, options.format, {"json", "yaml"});
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
