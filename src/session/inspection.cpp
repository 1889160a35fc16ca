// What the members use, and where their programs are.

#include <fmt/core.h>

#include "plan/quantity.hpp"
#include "session/coordinator.hpp"
#include "session/machine/views.hpp"
#include "status/stacks.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using machine::MemberId;

/// It is shorter than the time for which a client of the control API waits.
constexpr Duration answer_patience = 8s;
constexpr std::size_t inspections_at_once = 256;
constexpr std::size_t most_peaks_named = 16;

}  // namespace

std::optional<Duration> Coordinator::silence_of(const MemberId& id) const {
  const std::shared_ptr<Run> run = run_of(id);
  const machine::UnitState& unit = state_.units.at(id.unit);
  const machine::MemberState& member = unit.members.at(id.index);
  const bool runs = member.state == Member::State::running || member.state == Member::State::ready;
  if (!run || run->log == nullptr || !runs || member.exited || !unit.rules.has_program) return std::nullopt;
  return run->log->silence();
}

std::uint64_t Coordinator::peak_memory_of(const MemberId& id) const {
  const auto work = work_.find(id.unit);
  if (work == work_.end()) return 0;
  const std::shared_ptr<Run> run = run_of(id);
  const auto earlier = work->second->peaks.find(id.index);
  return std::max(run ? run->peak_memory : 0, earlier == work->second->peaks.end() ? 0 : earlier->second);
}

void Coordinator::tell_peaks() {
  std::vector<std::pair<std::uint64_t, std::string>> peaks;
  for (const MemberId& id : shown_members(state_)) {
    if (const std::uint64_t peak = peak_memory_of(id); peak > 0)
      peaks.emplace_back(peak, state_.units.at(id.unit).members.at(id.index).name);
  }
  const std::size_t unnamed = peaks.size() - std::min(peaks.size(), most_peaks_named);
  if (unnamed > 0) std::sort(peaks.rbegin(), peaks.rend());
  peaks.resize(peaks.size() - unnamed);
  std::vector<std::string> parts;
  parts.reserve(peaks.size());
  for (const auto& [peak, name] : peaks) parts.push_back(name + " " + format_bytes(peak));
  if (!parts.empty())
    notice(fmt::format("peak memory: {}{}", join(parts, ", "),
                       unnamed == 0 ? "" : fmt::format(", and no more in {} others", unnamed)));
}

Task<Inspections> Coordinator::inspect(agent::Inspect wanted) {
  Inspections all;
  std::vector<std::shared_ptr<Run>> runs;
  for (const MemberId& id : shown_members(state_)) {
    const std::shared_ptr<Run> run = run_of(id);
    if (!run) continue;
    Inspected place{run->name, {.usage = {.peak_memory = peak_memory_of(id)}}};
    if (const std::optional<Duration> silence = silence_of(id)) place.found.silent_ms[run->name] = *silence / 1ms;
    // A task in a replica is looked into with that replica.
    const bool is_place =
        run->replica ? run->replica->status.open && !run->replica->status.lost : !run->here.guards().empty();
    if ((wanted.wants_stacks || wanted.wants_usage) && !is_place) continue;
    all.push_back(std::move(place));
    runs.push_back(run);
  }
  if (!wanted.wants_stacks && !wanted.wants_usage) co_return all;
  Semaphore turns(inspections_at_once);
  const auto look_into = [&](std::shared_ptr<Run> run, Inspected& place) -> Task<> {
    const Semaphore::Permit permit = co_await turns.acquire();
    const std::shared_ptr<Replica> replica = run->replica;
    try {
      std::optional<agent::Inspection> found =
          co_await with_timeout(answer_patience, replica ? replica->inspect(wanted) : run->here.inspect(wanted));
      place.is_cut_off = !found;
      if (!found) throw Error("its agent does not answer");
      found->silent_ms.merge(place.found.silent_ms);
      found->usage.peak_memory = std::max(found->usage.peak_memory, place.found.usage.peak_memory);
      if (replica) run->peak_memory = std::max(run->peak_memory, found->usage.peak_memory);
      place.found = std::move(*found);
    } catch (const Error& error) {
      place.problem = error.what();
    }
  };
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (std::size_t at = 0; at < all.size(); ++at) scope.spawn(look_into(runs[at], all[at]));
    co_return;
  });
  co_return all;
}

void Coordinator::carry_out(const machine::action::Examine&) { scope_->spawn(race(examine(), ending_.wait())); }

/// An agent that is cut off may be holding lines, and one that has just come back is sending them.
Task<> Coordinator::examine() {
  const TimePoint last_output = journal_.last_output();
  const Inspections all = co_await inspect({.wants_stacks = true});
  const Duration stall = plan().stall.value_or(0s);
  const auto may_have_written = [&](const Inspected& place) {
    const auto is_recent = [&](const auto& entry) { return entry.second * 1ms < stall / 2; };
    return place.is_cut_off || std::any_of(place.found.silent_ms.begin(), place.found.silent_ms.end(), is_recent);
  };
  const bool has_stalled =
      journal_.last_output() == last_output && std::none_of(all.begin(), all.end(), may_have_written);
  if (has_stalled) {
    notice(fmt::format("nothing has been written for {}, and this is where the programs are:\n\n{}",
                       format_duration(stall), trim(describe_stacks(all))));
  }
  feed(machine::input::Examined{has_stalled});
}

}  // namespace muster
