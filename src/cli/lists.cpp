// list and top.

#include <fmt/core.h>

#include <set>

#include "cli/commands.hpp"
#include "cli/status_text.hpp"
#include "cli/table.hpp"
#include "jobs/node_gpus.hpp"
#include "jobs/status.hpp"
#include "plan/names.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t narrow_reason = 100;

std::string number(Field value) { return std::to_string(value.integer()); }

/// Puts the namespace first, for -A.
Row placed(const Arguments& arguments, const std::string& place, Row row) {
  if (arguments.all_namespaces) row.insert(row.begin(), place);
  return row;
}

std::string table_of(const Arguments& arguments, const JsonArray& statuses, bool with_heading) {
  const bool wide = arguments.output == "wide";
  Row heading{"NAME", "STATUS", "READY", "TYPE", "AGE", "DURATION"};
  if (wide) heading.insert(heading.end(), {"VIA", "GPUS", "CHIEF", "NODE", "HOLDER"});
  if (arguments.type == "notebook") heading.insert(heading.end(), {"OWNER", "URL"});
  heading.emplace_back("REASON");
  std::vector<Row> rows{placed(arguments, "NAMESPACE", heading)};
  for (const Field status : statuses) {
    Row row{status["name"].text(), status["phase"].text(),    ready_of(status),
            status["type"].text(), age_of(status["started"]), duration_of(status)};
    if (wide) {
      row.insert(row.end(),
                 {status["via"].text(), number(status["gpus_allocated"]) + "/" + number(status["gpus_requested"]),
                  status["chief"].text(), status["node"].text(), status["holder"].text()});
    }
    if (arguments.type == "notebook") row.insert(row.end(), {status["owner"].text(), status["url"].text()});
    const std::string reason = status["phase"].text() == "Succeeded" ? "" : status["reason"].text();
    row.push_back(wide || reason.size() <= narrow_reason ? reason
                                                         : valid_utf8(reason.substr(0, narrow_reason)) + "...");
    rows.push_back(placed(arguments, status["namespace"].text(), row));
  }
  const std::string text = format_table(rows);
  return with_heading ? text : text.substr(text.find('\n') + 1);
}

void check_phase(const std::string& typed) {
  const std::vector<std::string> phases{"pending",   "starting", "running", "restarting", "succeeding",
                                        "succeeded", "failing",  "failed",  "suspending", "suspended",
                                        "held",      "stopping", "stopped", "lost",       "unknown"};
  if (!typed.empty() && std::count(phases.begin(), phases.end(), lower_case(typed)) == 0)
    throw InputError(fmt::format("unknown status \"{}\"; {}", typed, suggest(typed, phases)));
}

Task<JsonArray> chosen(const Arguments& arguments, Jobs& jobs) {
  JsonArray statuses;
  for (Json& status : co_await jobs.list(arguments.ended)) {
    const bool owned = arguments.owner.empty() || Field(status)["owner"].text() == arguments.owner;
    if (owned && (arguments.phase.empty() || has_phase(status, arguments.phase))) statuses.push_back(std::move(status));
  }
  co_return statuses;
}

void print_rows(Context& context, const JsonArray& statuses, bool with_heading) {
  if (context.arguments.output != "name")
    return context.console.print(table_of(context.arguments, statuses, with_heading));
  for (const Field status : statuses) context.console.print(printable(status["name"].text()) + "\n");
}

/// What is new in `now`, and what has left `known`, which is brought up to date.
JsonArray changes(std::map<std::string, Json>& known, const JsonArray& now) {
  const auto gist = [](Field status) {
    return std::tuple(status["phase"].text(), ready_of(status), status["reason"].text());
  };
  std::map<std::string, Json> gone = std::exchange(known, {});
  JsonArray changed;
  for (const Json& status : now) {
    const Field job(status);
    const std::string key =
        join({job["namespace"].text(), job["name"].text(), job["type"].text(), job["ended"].text()}, "/");
    if (!gone.contains(key) || gist(gone.at(key)) != gist(job)) changed.push_back(status);
    known[key] = status;
    gone.erase(key);
    gone.erase(key.substr(0, key.rfind('/') + 1));
  }
  for (auto& [key, status] : gone) {
    status.as_object()["phase"] = "Gone";
    status.as_object()["reason"] = "";
    changed.push_back(std::move(status));
  }
  return changed;
}

Task<> keep_listing(Context& context, Jobs& jobs) {
  bool stale = false;
  Notifier news;
  const auto print = [&]() -> Task<> {
    std::map<std::string, Json> known;
    for (bool first = true;; first = false) {
      co_await news.until([&] { return std::exchange(stale, false); });
      const JsonArray changed = changes(known, co_await chosen(context.arguments, jobs));
      const std::string& output = context.arguments.output;
      if (output != "json" && output != "yaml") print_rows(context, changed, first);
      for (const Json& status : changed) {
        if (output == "yaml") context.console.print("---\n");
        context.print_structured(status);
      }
      co_await context.console.room();
      co_await sleep_for(250ms);  // A burst of changes costs one list.
    }
  };
  co_await alongside(print(), jobs.watch([&] {
    stale = true;
    news.notify();
  }));
}

Task<int> top_nodes(Context& context) {
  if (context.arguments.session.local) throw InputError("there are no nodes with --local");
  kube::Client client(co_await load_config(context.arguments.session), context.notice(), 30s);
  const JsonArray nodes = co_await list_node_gpus(client);
  if (context.print_structured(nodes)) co_return 0;
  std::vector<Row> rows{{"NAME", "ADDRESS", "ROLES", "STATUS", "GPU(TOTAL)", "GPU(ALLOCATED)"}};
  for (const Field node : nodes) {
    rows.push_back({node["name"].text(), node["address"].text(),
                    node["roles"].text().empty() ? "-" : node["roles"].text(), node["status"].text(),
                    number(node["gpus"]), number(node["gpus_allocated"])});
  }
  context.console.print(format_table(rows));
  co_return 0;
}

}  // namespace

Task<int> list(Context& context) {
  check_phase(context.arguments.phase);
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  if (context.arguments.watch) co_await keep_listing(context, *jobs);
  const JsonArray statuses = co_await chosen(context.arguments, *jobs);
  if (context.print_structured(statuses)) co_return 0;
  statuses.empty() ? context.console.say("no jobs or sessions") : print_rows(context, statuses, true);
  co_return 0;
}

Task<int> top(Context& context) {
  const Arguments& arguments = context.arguments;
  if (arguments.subject.starts_with("node")) co_return co_await top_nodes(context);
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  JsonArray shown;
  std::vector<Row> rows{
      placed(arguments, "NAMESPACE", {"NAME", "STATUS", "TYPE", "AGE", "GPU(REQUESTED)", "GPU(ALLOCATED)", "NODE"})};
  std::int64_t requested = 0;
  std::int64_t allocated = 0;
  for (const Json& status : co_await jobs->list(false)) {
    const Field job(status);
    // A parameter server can hold its GPUs after the job has finished.
    if (job["ended"].exists() && job["gpus_allocated"].integer() == 0) continue;
    shown.push_back(status);
    requested += job["gpus_requested"].integer();
    allocated += job["gpus_allocated"].integer();
    rows.push_back(placed(arguments, job["namespace"].text(),
                          {job["name"].text(), job["phase"].text(), job["type"].text(), age_of(job["started"]),
                           number(job["gpus_requested"]), number(job["gpus_allocated"]), job["node"].text()}));
  }
  if (context.print_structured(shown)) co_return 0;
  if (!shown.empty()) context.console.print(format_table(rows));
  context.console.say(fmt::format("{} of {} requested GPUs are allocated", allocated, requested));
  co_return 0;
}

}  // namespace muster::cli
