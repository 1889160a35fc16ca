// get and logs.

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/status_text.hpp"
#include "cli/table.hpp"
#include "jobs/dashboard.hpp"
#include "jobs/status.hpp"
#include "session/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

std::string facts_about(Field status) {
  std::vector<Row> facts{
      {"Name:", status["name"].text()}, {"Type:", type_of(status)}, {"Status:", status["phase"].text()}};
  if (!status["outcome"].exists() && !status["reason"].text().empty())
    facts.push_back({"Reason:", status["reason"].text()});
  facts.insert(facts.end(),
               {{"Ready:", ready_of(status)}, {"Age:", age_of(status["started"])}, {"Duration:", duration_of(status)}});
  if (status["gpus_requested"].integer() > 0) {
    facts.push_back({"GPUs:", fmt::format("{} requested, {} allocated", status["gpus_requested"].integer(),
                                          status["gpus_allocated"].integer())});
  }
  for (const auto& [title, key] : {std::pair{"Namespace:", "namespace"},
                                   {"State:", "state"},
                                   {"Chief:", "chief"},
                                   {"Node:", "node"},
                                   {"Priority:", "priority"},
                                   {"Owner:", "owner"},
                                   {"URL:", "url"},
                                   {"Holder:", "holder"},
                                   {"Lease ends:", "expires"},
                                   {"Socket:", "socket"},
                                   {"Problem:", "problem"}}) {
    if (!status[key].text().empty()) facts.push_back({title, status[key].text()});
  }
  for (const auto& [port, address] : status["ended"].exists() ? Labels() : status["endpoints"].text_map())
    facts.push_back({"Endpoint:", (port + " at ").append(address)});
  return format_table(facts);
}

std::string members_of(Field status) {
  std::vector<Row> rows{{"MEMBER", "STATE", "RESTARTS", "HOST", "NODE", "DETAIL"}};
  for (const Field member : status["members"].items()) {
    rows.push_back({member["name"].text(), member["state"].text(),
                    member["restarts"].exists() ? std::to_string(member["restarts"].integer()) : "-",
                    member["host"].text(), member["node"].text(), member["detail"].text()});
  }
  return rows.size() > 1 ? "\n" + format_table(rows) : "";
}

std::string events_of(Field status) {
  std::vector<Row> rows{{"EVENT", "AGE", "ABOUT", "MESSAGE"}};
  for (const Field event : status["events"].items())
    rows.push_back({event["reason"].text(), age_of(event["time"]), event["about"].text(), event["message"].text()});
  return rows.size() > 1 ? "\n" + format_table(rows) : "";
}

std::string chief_in(Field status) {
  if (status["chief"].text().empty()) throw NotFound(status["name"].text() + " has no chief");
  return status["chief"].text();
}

Task<std::string> link_to_chief(Context& context, Json status) {
  if (context.arguments.session.local) throw InputError("there is no dashboard with --local");
  const Field job(status);
  Field member = job["members"].find("name", chief_in(job));
  if (!job["chief_pod"].text().empty()) member = job["members"].find("pod", job["chief_pod"].text());
  if (!member["pod"].exists() || job["record"].exists()) throw NotFound("its chief has no pod now");
  kube::Client client(co_await load_config(context.arguments.session), context.notice(), 30s);
  co_return co_await dashboard_link(client,
                                    {client.namespace_name(), member["pod"].text(), member["container"].text()});
}

/// A session that is only looked at is no reason to fail.
Task<int> status_after_following(Context& context, Jobs& jobs, Json first, Json last) {
  const bool is_detached =
      Field(first)["members"].find("unit", coordinator_role).exists() || Field(first)["record"].exists();
  if (!is_job(first) && !is_detached) co_return 0;
  try {
    if (last.is_null()) last = co_await jobs.get(Field(first)["name"].text());
  } catch (const NotFound&) {
    last = nullptr;
  }
  // The record of an earlier run says nothing about this one.
  const bool is_earlier = parse_time(Field(last)["ended"].text()) < parse_time(Field(first)["started"].text());
  if (Field(last)["outcome"].exists() && (!is_earlier || Field(last)["uid"].json() == Field(first)["uid"].json())) {
    const Outcome outcome = outcome_from(Field(last)["outcome"]);
    if (is_detached && outcome.status != 0) context.console.say("error: " + describe(outcome));
    co_return outcome.status;
  }
  context.console.say("it is gone, and has left no outcome");
  co_return status_muster_failed;
}

}  // namespace

Task<int> get(Context& context) {
  const std::string name = session_name(context.arguments.subject);
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const Json found = co_await jobs->get(name);
  if (context.print_structured(found)) co_return 0;
  const Field status(found);
  context.console.print(facts_about(status) + members_of(status) + events_of(status));
  if (context.arguments.output == "wide" && status["spec"].exists())
    context.console.print("\n" + printable(status["spec"].text()));
  if (!status["outcome"].exists()) co_return 0;
  const Outcome outcome = outcome_from(status["outcome"]);
  context.console.print(fmt::format("\nExit status {}: {}\n", outcome.status, printable(describe(outcome))));
  co_return 0;
}

Task<int> logs(Context& context) {
  Arguments& arguments = context.arguments;
  const std::string name = session_name(arguments.subject);
  LogQuery query{.follow = arguments.follow, .filter = context.log_filter()};
  if (arguments.tail >= 0) query.tail = arguments.tail;
  if (arguments.since > 0s) query.since = std::chrono::system_clock::now() - arguments.since;
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const Json first = arguments.link || arguments.chief || arguments.follow ? co_await jobs->get(name) : Json();
  if (arguments.link) {
    context.console.print(printable(co_await link_to_chief(context, first)) + "\n");
    co_return 0;
  }
  if (arguments.chief) {
    arguments.only = {chief_in(first)};
    query.filter = context.log_filter();
  }
  Json last;
  if (arguments.follow)
    query.progress = [&, told = std::string()](const JsonObject& status) mutable {
      last = status;
      const std::string reason = Field(last)["reason"].text();
      if (std::exchange(told, reason) != reason && !reason.empty())
        context.console.say(fmt::format("{} is {}: {}", name, Field(last)["phase"].text(), reason));
    };
  co_await jobs->logs(name, std::move(query), [&, style = context.log_style()](const LogLines& lines) {
    context.console.print(lines, style);
    return context.console.room();
  });
  co_return arguments.follow ? co_await status_after_following(context, *jobs, first, last) : 0;
}

}  // namespace muster::cli
