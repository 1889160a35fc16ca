// delete, scale, prune, doctor and gc.

#include <fmt/core.h>

#include <array>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "jobs/doctor.hpp"
#include "jobs/local_jobs.hpp"
#include "jobs/status.hpp"

namespace muster::cli {
using namespace std::chrono_literals;

Task<int> remove(Context& context) {
  for (const std::string& name : context.arguments.operands) session_name(name);
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  int status = 0;
  for (const std::string& name : context.arguments.operands) {
    try {
      co_await jobs->remove(name);
      context.console.say(name + " is gone");
    } catch (const NotFound& error) {
      context.console.say(error.what());
      status = 1;
    }
  }
  co_return status;
}

Task<int> scale(Context& context) {
  const std::vector<std::string> parts = split(context.arguments.subject, '/');
  if (parts.size() != 2) throw InputError("name the role as SESSION/ROLE, as in mars/worker");
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  co_await jobs->scale(session_name(parts[0]), parts[1], context.arguments.replicas);
  context.console.say(fmt::format("{} has {} replica{}", parts[1], context.arguments.replicas,
                                  context.arguments.replicas == 1 ? "" : "s"));
  co_return 0;
}

Task<int> prune(Context& context) {
  const Arguments& arguments = context.arguments;
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const WallTime limit = std::chrono::system_clock::now() - arguments.older_than;
  int count = 0;
  for (const Json& status : co_await jobs->list(false)) {
    const Field job(status);
    if (!is_job(job) || parse_time(job["ended"].text()).value_or(WallTime::max()) > limit) continue;
    if (!arguments.dry_run) co_await jobs->discard(status);
    context.console.print(printable(
        fmt::format("{}{}\n", arguments.all_namespaces ? job["namespace"].text() + "/" : "", job["name"].text())));
    ++count;
  }
  context.console.say(fmt::format("{} {} finished job{}", arguments.dry_run ? "would remove" : "removed", count,
                                  count == 1 ? "" : "s"));
  co_return 0;
}

Task<int> doctor(Context& context) {
  if (context.arguments.role) {
    context.console.print(smallest_role(context.arguments.session.namespace_name));
    co_return 0;
  }
  kube::Client client(co_await load_config(context.arguments.session), context.notice(), 10s);
  constexpr std::array levels{"ok", "note", "problem"};
  std::vector<Row> rows;
  JsonArray structured;
  bool healthy = true;
  bool lacks_rights = false;
  for (const Finding& finding : co_await examine(client)) {
    const Row& row =
        rows.emplace_back(Row{levels.at(static_cast<std::size_t>(finding.level)), finding.subject, finding.text});
    structured.emplace_back(json_object({{"level", row[0]}, {"subject", row[1]}, {"text", row[2]}}));
    healthy = healthy && finding.level != Finding::Level::problem;
    lacks_rights = lacks_rights || finding.text.starts_with("may not");
  }
  if (!context.print_structured(structured)) {
    context.console.print(format_table(rows));
    context.console.print(lacks_rights ? "\nThe smallest Role that has these rights:\n\n" +
                                             smallest_role(client.namespace_name())
                                       : "\n`muster doctor --role` prints the smallest Role that works.\n");
  }
  co_return healthy ? 0 : 1;
}

Task<int> gc(Context& context) {
  const bool dry_run = context.arguments.dry_run;
  const std::vector<std::string> removed = co_await shield(run_blocking(
      [age = context.arguments.older_than, dry_run] { return collect_garbage(default_state_folder(), age, dry_run); }));
  for (const std::string& path : removed) context.console.print(path + "\n");
  context.console.say(fmt::format("{} {} folder{}", dry_run ? "would remove" : "removed", removed.size(),
                                  removed.size() == 1 ? "" : "s"));
  co_return 0;
}

}  // namespace muster::cli
