// `muster run --each`.

#include "kinds/sources/sweep.hpp"

#include <fmt/core.h>

#include <list>

#include "cli/run/lane.hpp"
#include "cli/terminal/table.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {

struct Trial {
  Combination combination;
  /// It is empty if it has not run.
  std::optional<Outcome> outcome;
  Duration duration{};

  [[nodiscard]] std::string phase() const {
    if (!outcome) return "Not run";
    if (outcome->cause == Outcome::Cause::stopped) return phase_name(Phase::stopped);
    return phase_name(outcome->cause == Outcome::Cause::finished ? Phase::succeeded : Phase::failed);
  }
};

void print_outcomes(Console& console, const RunRequest& request, const std::vector<Trial>& trials) {
  const bool collects = !request.script.options.collect.empty();
  std::vector<Row> rows(1);
  for (const auto& [name, value] : trials.front().combination.values) rows[0].push_back(name);
  rows[0].insert(rows[0].end(), {"STATUS", "EXIT", "DURATION", "RESULTS", "REASON"});
  JsonArray runs;
  for (const Trial& trial : trials) {
    const Combination& combination = trial.combination;
    const std::string results =
        collects && trial.outcome ? request.script.options.results + "/" + combination.label : "";
    Row& row = rows.emplace_back();
    for (const auto& [name, value] : combination.values) row.push_back(value);
    row.push_back(trial.phase());
    JsonObject run{{"run", combination.label},
                   {"values", json_object(Labels(combination.values.begin(), combination.values.end()))},
                   {"phase", trial.phase()},
                   {"results", results}};
    if (const std::optional<Outcome>& outcome = trial.outcome) {
      row.insert(row.end(), {std::to_string(outcome->status), format_duration(trial.duration), collects ? results : "-",
                             outcome->status == 0 ? "" : outcome->reason});
      run["outcome"] = to_json(*outcome);
    }
    row.resize(rows[0].size());
    runs.emplace_back(std::move(run));
  }
  const JsonObject event{{"type", "sweep"}, {"time", format_time(std::chrono::system_clock::now())}, {"runs", runs}};
  console.print(request.flags.session.view.is_json() ? to_json_text(event) + "\n" : format_table(rows));
}

}  // namespace

Task<int> run_sweep(Context& context, const RunRequest& request) {
  std::vector<Trial> trials;
  for (Combination& each : combinations_of(request.each, request.script)) trials.push_back({std::move(each)});
  const Version code = co_await read_code(request);
  co_await tell_about(context.console, code);

  std::list<Lane> lanes;
  while (lanes.size() < std::min<std::size_t>(request.parallel, trials.size())) lanes.emplace_back(context, request);
  std::size_t begun = 0;
  std::exception_ptr failure;
  const auto interrupt = [&](const std::string& reason, int status, bool again) {
    for (Lane& lane : lanes) lane.interrupt(reason, status, again);
  };
  const auto serve = [&](Lane& lane, int number) -> Task<> {
    const auto work = [&]() -> Task<> {
      while (begun < trials.size() && !lane.is_over()) {
        Trial& trial = trials[begun++];
        const TimePoint start = now();
        trial.outcome =
            co_await lane.run({with_values(code.script, trial.combination), code.mirror}, trial.combination.label);
        trial.duration = now() - start;
      }
    };
    // The other lanes go on, and must not be cancelled.
    try {
      co_await lane.serve(code, work, number);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  };
  const auto serve_all = [&](Scope& scope) -> Task<> {
    for (int number = 0; Lane & lane : lanes) scope.spawn(serve(lane, number++));
    co_return;
  };
  co_await with_interrupts(context, request.flags.session.lifeline, interrupt, with_scope(serve_all));

  if (begun > 0) print_outcomes(context.console, request, trials);
  if (failure) std::rethrow_exception(failure);
  for (const Lane& lane : lanes) {
    if (lane.status() != 0) co_return lane.status();
  }
  const auto has_failed = [](const Trial& trial) { return trial.outcome && trial.outcome->status != 0; };
  const auto first = std::find_if(trials.begin(), trials.end(), has_failed);
  co_return first == trials.end() ? 0 : first->outcome.value_or(Outcome()).status;
}

}  // namespace muster::cli
