#include "cli/commands/get.hpp"

#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/terminal/status_text.hpp"
#include "cli/terminal/table.hpp"
#include "jobs/inspect/replicas.hpp"
#include "kinds/notebook/notebook.hpp"
#include "plan/quantity.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {

std::string facts_about(const JobStatus& job) {
  const bool has_a_way = job.is_job() && job.type != notebook_type;
  std::vector<Row> facts{{"Name:", job.name},
                         {"Type:", has_a_way ? fmt::format("{} (via {})", job.type, job.via) : job.type},
                         {"Status:", phase_name(job.phase)}};
  if (!job.outcome && !job.reason.empty()) facts.push_back({"Reason:", job.reason});
  facts.insert(
      facts.end(),
      {{"Ready:", ready_of(job)}, {"Age:", age_of(job.started)}, {"Duration:", format_duration(job.duration)}});
  if (job.gpus_requested > 0)
    facts.push_back(
        {"GPUs:", fmt::format("{} requested, {} allocated", job.gpus_requested, job.gpus_allocated.value_or(0))});
  for (const auto& [title, text] :
       {std::pair<const char*, std::optional<std::string>>{"Namespace:", job.namespace_name},
        {"State:", job.state},
        {"Chief:", job.chief},
        {"Node:", job.node},
        {"Priority:", job.priority},
        {"Owner:", job.owner},
        {"URL:", job.url},
        {"Holder:", job.holder},
        {"Lease ends:", job.expires},
        {"Socket:", job.socket},
        {"Problem:", job.problem}}) {
    if (text && !text->empty()) facts.push_back({title, *text});
  }
  if (job.results) facts.push_back({"Results:", describe(*job.results, job.as_argument())});
  for (const auto& [port, address] : job.ended ? Endpoints() : job.endpoints.value_or(Endpoints()))
    facts.push_back({"Endpoint:", (port + " at ").append(address)});
  return format_table(facts);
}

std::string members_of(const JobStatus& job) {
  const std::vector<MemberStatus>& members = job.all_members();
  const bool shows_silence =
      std::any_of(members.begin(), members.end(), [](const MemberStatus& each) { return each.silent; });
  const bool shows_peaks = job.ended && std::any_of(members.begin(), members.end(),
                                                    [](const MemberStatus& each) { return each.peak_memory > 0; });
  std::vector<Row> rows{{"MEMBER", "STATE", "RESTARTS", "HOST", "NODE"}};
  if (shows_silence) rows.back().emplace_back("SILENT");
  if (shows_peaks) rows.back().emplace_back("PEAK MEMORY");
  rows.back().emplace_back("DETAIL");
  for (const MemberStatus& each : members) {
    const Member& member = each.member;
    Row& row =
        rows.emplace_back(Row{member.name, state_name(member.state),
                              each.knows_restarts ? std::to_string(member.restarts) : "-", member.host, member.node});
    if (shows_silence) row.push_back(each.silent ? format_duration(*each.silent) : "-");
    if (shows_peaks) row.push_back(each.peak_memory > 0 ? format_bytes(each.peak_memory) : "-");
    row.push_back(member.detail);
  }
  return rows.size() > 1 ? "\n" + format_table(rows) : "";
}

std::string events_of(const JobStatus& job) {
  std::vector<Row> rows{{"EVENT", "AGE", "ABOUT", "MESSAGE"}};
  for (const ClusterEvent& event : job.events.value_or(std::vector<ClusterEvent>()))
    rows.push_back({event.reason, age_of(event.time), event.about, event.message});
  return rows.size() > 1 ? "\n" + format_table(rows) : "";
}

}  // namespace

Task<int> get_job(Context& context, const GetOptions& options) {
  const std::string name = session_name(options.name);
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  JobStatus job = co_await jobs->get(name);
  co_await add_silence(*jobs, job);
  if (print_structured(context.console, options.format, to_json(job))) co_return 0;
  context.console.print(facts_about(job) + members_of(job) + events_of(job));
  if (options.format == "wide" && job.spec) context.console.print("\n" + printable(*job.spec));
  if (job.outcome)
    context.console.print(
        fmt::format("\nExit status {}: {}\n", job.outcome->status, printable(describe(*job.outcome))));
  co_return 0;
}

void add_get(Command& muster) {
  Command& command = muster.add_command("get", "Show a job's members and events, and why it waits or has failed",
                                        {"muster get demo", "muster get demo -o json"});
  GetOptions& options = command.runs(get_job);
  command.add("name", options.name, "The job or session").required();
  add_output_flag(command, options.format, {"json", "yaml", "wide"});
  add_type_flag(command, options.place);
  add_place_flags(command, options.place);
}

}  // namespace muster::cli
