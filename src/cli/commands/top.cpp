#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/common/place.hpp"
#include "cli/terminal/status_text.hpp"
#include "cli/terminal/table.hpp"
#include "jobs/inspect/node_gpus.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string of;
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

Task<int> top(Context& context, const Options& options) {
  if (options.of.starts_with("node")) co_return co_await top_nodes(context, options);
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
  Command& command = muster.add_command("top", "Show the GPUs that jobs ask for and hold, or those of the nodes",
                                        {"muster top -A", "muster top node"});
  Options& options = command.runs(top);
  command.add("of", options.of, "job unless given").one_of({"job", "jobs", "node", "nodes"});
  add_all_namespaces_flag(command, options.place);
  add_type_flag(command, options.place);
  add_output_flag(command, options.format, {"json", "yaml"});
  add_place_flags(command, options.place);
}

}  // namespace muster::cli
