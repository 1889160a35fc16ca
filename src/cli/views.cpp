// list, get, logs, delete, doctor and gc.

#include <fmt/core.h>

#include <array>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/table.hpp"
#include "jobs/doctor.hpp"
#include "jobs/local_jobs.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

std::string age_of(Field time) {
  const WallTime now = std::chrono::system_clock::now();
  return format_duration(std::chrono::floor<std::chrono::seconds>(now - parse_time(time.text()).value_or(now)));
}

std::string ready_of(Field status) {
  return status["ended"].exists() ? "-" : fmt::format("{}/{}", status["ready"].integer(), status["replicas"].integer());
}

std::string describe_outcome(Field saved) {
  Outcome outcome{.reason = saved["reason"].text(), .hint = saved["hint"].text()};
  for (const Field line : saved["last_lines"].items()) outcome.last_lines.push_back(line.text());
  return fmt::format("\nExit status {}: {}\n", saved["status"].integer(), printable(describe(outcome)));
}

}  // namespace

Task<int> list(Context& context) {
  const Arguments& arguments = context.arguments;
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const Json statuses = co_await jobs->list(arguments.ended);
  if (context.print_structured(statuses)) co_return 0;
  const bool wide = arguments.output == "wide";
  std::vector<Row> rows{{"NAME", "STATUS", "READY", "AGE"}};
  if (arguments.all_namespaces) rows[0].insert(rows[0].begin(), "NAMESPACE");
  if (wide) rows[0].insert(rows[0].end(), {"HOLDER", "REASON"});
  for (const Field status : Field(statuses).items()) {
    if (arguments.output == "name") {
      context.console.print(printable(status["name"].text()) + "\n");
      continue;
    }
    Row& row = rows.emplace_back(
        Row{status["name"].text(), status["phase"].text(), ready_of(status), age_of(status["started"])});
    if (arguments.all_namespaces) row.insert(row.begin(), status["namespace"].text());
    if (wide) row.insert(row.end(), {status["holder"].text(), status["outcome"]["reason"].text()});
  }
  if (rows.size() > 1) context.console.print(format_table(rows));
  if (statuses.as_array().empty()) context.console.say("no sessions");
  co_return 0;
}

Task<int> get(Context& context) {
  const std::string name = session_name(context.arguments.subject);
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const Json found = co_await jobs->get(name);
  if (context.print_structured(found)) co_return 0;
  const Field status(found);
  std::vector<Row> facts{{"Name:", name},
                         {"Status:", status["phase"].text()},
                         {"Ready:", ready_of(status)},
                         {"Age:", age_of(status["started"])}};
  for (const auto& [title, key] : {std::pair{"Namespace:", "namespace"},
                                   {"Holder:", "holder"},
                                   {"Lease ends:", "expires"},
                                   {"Socket:", "socket"},
                                   {"Problem:", "problem"}}) {
    if (!status[key].text().empty()) facts.push_back({title, status[key].text()});
  }
  for (const auto& [port, address] : status["endpoints"].text_map())
    facts.push_back({"Endpoint:", (port + " at ").append(address)});
  std::vector<Row> members{{"MEMBER", "STATE", "RESTARTS", "HOST", "NODE", "DETAIL"}};
  for (const Field member : status["members"].items()) {
    members.push_back({member["name"].text(), member["state"].text(),
                       member["restarts"].exists() ? std::to_string(member["restarts"].integer()) : "-",
                       member["host"].text(), member["node"].text(), member["detail"].text()});
  }
  context.console.print(format_table(facts) + (members.size() > 1 ? "\n" + format_table(members) : ""));
  if (status["outcome"].exists()) context.console.print(describe_outcome(status["outcome"]));
  co_return 0;
}

Task<int> logs(Context& context) {
  const Arguments& arguments = context.arguments;
  const std::string name = session_name(arguments.subject);
  LogQuery query{.follow = arguments.follow, .filter = context.log_filter()};
  if (arguments.tail >= 0) query.tail = arguments.tail;
  if (arguments.since > 0s) query.since = std::chrono::system_clock::now() - arguments.since;
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  co_await jobs->logs(name, std::move(query), [&, style = context.log_style()](const LogLines& lines) {
    context.console.print(lines, style);
    return context.console.room();
  });
  co_return 0;
}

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
