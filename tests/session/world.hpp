// Surroundings for a session's state machine that need no sockets, processes or clock.
#pragma once

#include <algorithm>
#include <deque>
#include <set>

#include "session/machine/machine.hpp"
#include "session/machine/saved_state.hpp"
#include "session/machine/views.hpp"
#include "support/support.hpp"

namespace muster::machine {

/// Carries out the machine's actions by queueing the answers that a healthy backend would give. Each action has a name,
/// such as "start worker-0", by which a test sees it, holds its answer back, or makes it fail.
class World {
 public:
  struct Answer {
    /// The name of the action.
    std::string to;
    /// The member or unit that it is about. Answers about the same one keep their order.
    std::string about;
    Input input;
  };

  explicit World(const std::string& session_file, Settings settings = {.timeout = 60s})
      : state(initial_state(parse_plan("name: demo\n" + session_file, "demo.yaml"), settings)) {
    feed(input::Began{});
    ask("claim", "", input::Claimed{});
  }

  void feed(Input input) {
    const Surroundings around{now, [this](const MemberId& id) { return printed[member(id).name]; }, [](const Plan&) {},
                              last_output};
    for (const Action& action : advance(state, std::move(input), around))
      std::visit([this](const auto& each) { carry_out(each); }, action);
  }

  /// The places in `answers` of those that can be given now.
  [[nodiscard]] std::vector<std::size_t> answerable() const {
    std::vector<std::size_t> places;
    std::set<std::string> seen;
    for (std::size_t at = 0; at < answers.size(); ++at) {
      if (seen.insert(answers[at].about).second && !held.contains(answers[at].to)) places.push_back(at);
    }
    return places;
  }

  void answer(std::size_t at) {
    Answer next = std::move(answers.at(at));
    answers.erase(answers.begin() + static_cast<std::ptrdiff_t>(at));
    if (const auto* gone = std::get_if<input::Gone>(&next.input)) {
      runs.erase(gone->member);
      halted.erase(gone->member);
      printed.erase(next.about);
    }
    if (const auto* each = std::get_if<input::Halted>(&next.input)) halted.insert(each->member);
    if (const auto* progress = std::get_if<input::Progress>(&next.input)) runs.at(progress->member) = true;
    feed(failing.contains(next.to) ? as_failure(std::move(next.input)) : std::move(next.input));
  }

  /// Gives all answers that are not held back. Returns the names of the actions since the last call.
  Texts settle() {
    while (!answerable().empty()) answer(answerable().front());
    return std::exchange(done, {});
  }

  Texts pass(Duration time) {
    const Duration end = now + time;
    Texts all = settle();
    while (state.alarm <= end) {
      now = std::max(now, state.alarm);
      feed(input::Alarm{});
      for (std::string& name : settle()) all.push_back(std::move(name));
    }
    now = end;
    return all;
  }

  /// The coordinator is killed, and a successor goes on from what it has saved.
  void succeed(bool has_results = true) {
    state = restore_state(parse_json(to_json_text(save_state(state))).value_or(nullptr), state.settings, has_results);
    answers.clear();
    runs.clear();
    halted.clear();
    prepared.clear();
    done.clear();
    feed(input::Adopted{});
  }

  /// The program of a member that has a run exits.
  Texts exit(const MemberId& id, int status, const Texts& last_lines = {}) {
    feed(input::Exited{id, Failure::of(member(id).name, Exit::exited(status), last_lines)});
    return settle();
  }

  [[nodiscard]] const MemberState& member(const MemberId& id) const {
    return state.units.at(id.unit).members.at(id.index);
  }
  [[nodiscard]] bool has_ended() const { return state.stage == SessionState::Stage::ended; }
  [[nodiscard]] Outcome outcome() const { return state.verdict ? to_outcome(*state.verdict) : Outcome{.status = -1}; }

  SessionState state;
  Duration now{};
  Duration last_output{};
  std::deque<Answer> answers;
  std::set<std::string> held;
  std::set<std::string> failing;
  /// What the members' runs have printed, by name.
  std::map<std::string, Texts> printed;
  /// The runs and units that exist. A run's value says whether its program has begun.
  std::map<MemberId, bool> runs;
  std::set<MemberId> halted;
  std::set<std::string> prepared;
  std::set<std::string> made_early;
  std::vector<Cause> notices;

 private:
  static Input as_failure(Input input) {
    const Cause broken{.code = Code::muster_failed, .message = "it broke"};
    if (const auto* each = std::get_if<input::Prepared>(&input)) return input::UnitFault{each->unit, broken};
    if (const auto* each = std::get_if<input::Progress>(&input)) return input::RunFault{each->member, broken};
    if (const auto* each = std::get_if<input::Collected>(&input)) return input::Collected{each->member, broken};
    if (const auto* each = std::get_if<input::Halted>(&input)) return input::Spent{each->member};
    if (std::holds_alternative<input::Examined>(input)) return input::Examined{false};
    if (std::holds_alternative<input::Released>(input)) return input::Released{broken};
    return input::Fault{broken};
  }

  void ask(const std::string& name, std::string about, Input reply) {
    done.push_back(name);
    answers.push_back({name, std::move(about), std::move(reply)});
  }
  /// The coordinator cancels work that is no longer wanted, and so its answer never comes.
  void cancel(const std::string& name) {
    std::erase_if(answers, [&](const Answer& each) { return each.to == name; });
  }

  void carry_out(const action::MakeEarly& action) {
    REQUIRE(state.units.at(action.unit).rules.is_role);
    made_early.insert(action.unit);
  }
  void carry_out(const action::Prepare& action) {
    REQUIRE(prepared.insert(action.unit).second);
    ask("prepare " + action.unit, "unit " + action.unit, input::Prepared{action.unit});
  }
  void carry_out(const action::Clear& action) {
    prepared.erase(action.unit);
    cancel("prepare " + action.unit);
    ask("clear " + action.unit, "unit " + action.unit, input::Cleared{action.unit});
  }
  void carry_out(const action::Start& action) {
    REQUIRE((prepared.contains(action.member.unit) || action.adoption));
    REQUIRE((!runs.contains(action.member) || halted.erase(action.member) == 1));
    runs[action.member] = false;
    for (const MemberId& host : action.hosts) REQUIRE(runs.contains(host));
    const UnitRules& rules = state.units.at(action.member.unit).rules;
    const auto reached = rules.is_role || rules.has_probe ? Member::State::ready : Member::State::running;
    const std::string& name = member(action.member).name;
    ask((action.adoption ? "adopt " : "start ") + name, name,
        input::Progress{action.member, reached, {}, "10.0.0.1", "node", true});
  }
  void carry_out(const action::Halt& action) {
    REQUIRE(runs.contains(action.member));
    const std::string& name = member(action.member).name;
    cancel("start " + name);
    ask("halt " + name, name, input::Halted{action.member});
  }
  void carry_out(action::Examine) { ask("examine", "silence", input::Examined{true}); }
  void carry_out(const action::Stop& action) {
    REQUIRE(runs.contains(action.member));
    const std::string& name = member(action.member).name;
    cancel("start " + name);
    cancel("halt " + name);
    ask("stop " + name, name, input::Gone{action.member});
  }
  void carry_out(const action::Collect& action) {
    REQUIRE(runs.contains(action.member));
    const std::string& name = member(action.member).name;
    ask("collect " + name, "results of " + name, input::Collected{action.member});
  }
  void carry_out(action::GiveUpResults) {
    done.emplace_back("give up results");
    for (Answer& each : answers) {
      if (auto* collected = std::get_if<input::Collected>(&each.input)) {
        collected->problem = {.code = Code::results_lost, .subject = member(collected->member).name};
        each.to = "given up";
      }
    }
  }
  void carry_out(const action::FindEndpoints&) { ask("find endpoints", "endpoints", input::EndpointsFound{}); }
  void carry_out(action::Release) {
    CHECK(runs.empty());
    CHECK(prepared.empty());
    cancel("claim");
    ask("release", "", input::Released{});
  }
  void carry_out(const action::TellNotice& action) { notices.push_back(action.cause); }
  void carry_out(action::TellReady) { done.emplace_back("ready"); }
  template <class Other>
  void carry_out(const Other&) {}

  Texts done;
};

/// Those of the names that begin with `verb`.
inline Texts only(Texts names, const std::string& verb) {
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(verb); });
  return names;
}

}  // namespace muster::machine
