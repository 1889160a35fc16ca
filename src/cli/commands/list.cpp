#include "cli/commands/list.hpp"

#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/terminal/status_text.hpp"
#include "cli/terminal/table.hpp"
#include "jobs/inspect/replicas.hpp"
#include "kinds/notebook/notebook.hpp"
#include "plan/names.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;
using Statuses = std::vector<JobStatus>;

constexpr std::size_t narrow_reason = 100;
constexpr std::size_t most_silences = 3;

/// Each program's silence, or among many the shortest and the longest.
std::string silence_of(const JobStatus& job) {
  std::vector<std::pair<std::chrono::seconds, std::string>> known;
  for (const MemberStatus& each : job.all_members()) {
    if (each.silent) known.emplace_back(*each.silent, each.member.name);
  }
  const bool are_many = known.size() > most_silences;
  if (are_many) known = {*std::min_element(known.begin(), known.end()), *std::max_element(known.begin(), known.end())};
  std::vector<std::string> parts;
  parts.reserve(known.size());
  for (const auto& [silence, name] : known) parts.push_back(name + "=" + format_duration(silence));
  return parts.empty() ? "-" : join(parts, are_many ? ".." : ",");
}

Task<> add_silences(Context& context, Place place, Statuses& statuses) {
  const auto add = [&](JobStatus& job) -> Task<> {
    Place its_own = place;
    its_own.all_namespaces = false;
    its_own.cluster.namespace_name = job.namespace_name;
    const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, its_own);
    co_await add_silence(*jobs, job);
  };
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (JobStatus& job : statuses) {
      if (job.via == "session" && !job.ended && job.phase != Phase::idle) scope.spawn(add(job));
    }
    co_return;
  });
}

std::string table_of(const ListOptions& options, const Statuses& statuses, bool with_heading) {
  const bool wide = options.format == "wide";
  const bool notebooks = options.place.type == notebook_type;
  Row heading{"NAME", "STATUS", "READY", "TYPE", "AGE", "DURATION"};
  if (options.place.all_namespaces) heading.insert(heading.begin(), "NAMESPACE");
  if (wide) heading.insert(heading.end(), {"VIA", "GPUS", "CHIEF", "NODE", "HOLDER", "SILENT", "ARGUMENTS"});
  if (notebooks) heading.insert(heading.end(), {"OWNER", "URL"});
  heading.emplace_back("REASON");
  std::vector<Row> rows{heading};
  for (const JobStatus& job : statuses) {
    Row row{job.name, phase_name(job.phase), ready_of(job),
            job.type, age_of(job.started),   format_duration(job.duration)};
    if (options.place.all_namespaces) row.insert(row.begin(), job.namespace_name);
    if (wide) {
      row.insert(row.end(),
                 {job.via, fmt::format("{}/{}", job.gpus_allocated.value_or(0), job.gpus_requested), job.chief,
                  job.node, job.holder.value_or(""), silence_of(job), job.arguments.value_or("")});
    }
    if (notebooks) row.insert(row.end(), {job.owner.value_or(""), job.url.value_or("")});
    const bool went_well = job.phase == Phase::succeeded && code_named(job.code) != Code::finished_with_failures;
    std::string reason = went_well ? "" : job.reason;
    if (!wide && reason.size() > narrow_reason) reason = valid_utf8(reason.substr(0, narrow_reason)) + "...";
    if (job.has_results(KeptResults::State::waiting) || job.has_results(KeptResults::State::expired))
      reason += (reason.empty() ? "" : "; ") + describe(job.results.value_or(KeptResults()), job.as_argument());
    row.push_back(std::move(reason));
    rows.push_back(std::move(row));
  }
  const std::string text = format_table(rows);
  return with_heading ? text : text.substr(text.find('\n') + 1);
}

void check_phase(const std::string& typed) {
  std::vector<std::string> phases;
  for (int number = 0; number <= static_cast<int>(Phase::unknown); ++number) {
    // No job that is listed has one of these two.
    const auto phase = static_cast<Phase>(number);
    if (phase != Phase::deleted && phase != Phase::gone) phases.push_back(lower_case(phase_name(phase)));
  }
  if (!typed.empty() && std::count(phases.begin(), phases.end(), lower_case(typed)) == 0)
    throw InputError(fmt::format("unknown status \"{}\"; {}", typed, suggest(typed, phases)));
}

Task<Statuses> chosen(const ListOptions& options, Jobs& jobs) {
  Statuses statuses = co_await jobs.list(options.ended);
  std::erase_if(statuses, [&](const JobStatus& job) {
    return (!options.owner.empty() && job.owner != options.owner) ||
           (!options.phase.empty() && !job.has_phase(options.phase));
  });
  co_return statuses;
}

void print_rows(Console& console, const ListOptions& options, const Statuses& statuses, bool with_heading) {
  if (options.format != "name") return console.print(table_of(options, statuses, with_heading));
  for (const JobStatus& job : statuses) console.print(printable(job.name) + "\n");
}

/// A job's namespace, name and type, and when it ended.
using Known = std::map<std::tuple<std::string, std::string, std::string, std::optional<WallTime>>, JobStatus>;

/// Gives what is new in `now`, and what has left `known`, which it brings up to date.
Statuses changes(Known& known, const Statuses& now) {
  const auto gist = [](const JobStatus& job) {
    return std::tuple(job.phase, ready_of(job), job.reason, job.has_results(KeptResults::State::waiting));
  };
  Known gone = std::exchange(known, {});
  Statuses changed;
  for (const JobStatus& job : now) {
    const Known::key_type key{job.namespace_name, job.name, job.type, job.ended};
    if (!gone.contains(key) || gist(gone.at(key)) != gist(job)) changed.push_back(job);
    known[key] = job;
    gone.erase(key);
    gone.erase({job.namespace_name, job.name, job.type, std::nullopt});
  }
  for (auto& [key, job] : gone) {
    job.phase = Phase::gone;
    job.reason = job.code = "";
    changed.push_back(std::move(job));
  }
  return changed;
}

Task<> keep_listing(Console& console, const ListOptions& options, Jobs& jobs) {
  bool stale = false;
  Notifier news;
  const auto print = [&]() -> Task<> {
    Known known;
    for (bool first = true;; first = false) {
      co_await news.until([&] { return std::exchange(stale, false); });
      const Statuses changed = changes(known, co_await chosen(options, jobs));
      if (options.format != "json" && options.format != "yaml") print_rows(console, options, changed, first);
      for (const JobStatus& job : changed) {
        if (options.format == "yaml") console.print("---\n");
        print_structured(console, options.format, to_json(job));
      }
      co_await console.room();
      co_await sleep_for(250ms);  // This pause lets one new list cover a whole burst of changes.
    }
  };
  co_await alongside(print(), jobs.watch([&] {
    stale = true;
    news.notify();
  }));
}

}  // namespace

Task<int> list_jobs(Context& context, const ListOptions& options) {
  check_phase(options.phase);
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  if (options.watch) co_await keep_listing(context.console, options, *jobs);
  Statuses statuses = co_await chosen(options, *jobs);
  if (options.format == "wide") co_await add_silences(context, options.place, statuses);
  JsonArray all;
  for (const JobStatus& job : statuses) all.emplace_back(to_json(job));
  if (statuses.empty()) {
    const bool is_filtered = !options.phase.empty() || !options.owner.empty() || !options.place.type.empty();
    context.console.say(co_await jobs->explain_emptiness(is_filtered));
  }
  if (!print_structured(context.console, options.format, all) && !statuses.empty())
    print_rows(context.console, options, statuses, true);
  co_return 0;
}

void add_list(Command& muster) {
  Command& command = muster.add_command(
      "list", "List jobs and sessions, whoever made them",
      {"muster list -A -w", "muster list -T pytorchjob --status failed", "muster list --local --ended -o json"});
  ListOptions& options = command.runs(list_jobs);
  add_all_namespaces_flag(command, options.place);
  command.add("-w,--watch", options.watch, "Go on, with a row for each change");
  command.add("--status", options.phase, "Only those with this status, such as running, pending or failed");
  add_type_flag(command, options.place);
  command.add("--ended", options.ended, "Also the sessions that ran from this machine and have ended");
  add_output_flag(command, options.format, {"json", "yaml", "wide", "name"});
  add_place_flags(command, options.place);
}

}  // namespace muster::cli
