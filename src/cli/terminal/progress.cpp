#include "cli/terminal/progress.hpp"

#include <fmt/core.h>

#include "cli/terminal/table.hpp"
#include "runtime/text.hpp"
#include "status/cause.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;
using State = Member::State;

std::string line_about(const Member& member) {
  const std::string state = state_name(member.state);
  if (member.detail.empty()) return member.name + " is " + state;
  return fmt::format("{} is {}{} {}", member.name, state, member.state == State::waiting ? "" : ":", member.detail);
}

}  // namespace

void Progress::show(const Event& event, WallTime time) {
  const std::string elapsed = format_duration(time - started_);
  if (event.type == Event::Type::ready || event.type == Event::Type::ending) {
    starting_ = false;
    console_.show_status({});
  }
  switch (event.type) {
    case Event::Type::member:
      member_changed(event.member);
      // Tasks can come and go for as long as the session lasts.
      if (!starting_ && event.member.state >= State::done && units_.size() > 1 &&
          units_.at(event.member.unit).size() == 1)
        units_.erase(event.member.unit);
      break;
    case Event::Type::notice: console_.say(event.message); break;
    case Event::Type::ready:
      console_.say(fmt::format("{} is ready after {}", session_, elapsed));
      for (const auto& [name, address] : is_brief ? Endpoints() : event.endpoints)
        console_.say(fmt::format("{} is at {}", name, address));
      break;
    case Event::Type::ending:
      ending_ = true;
      console_.say((event.outcome.status == 0 || event.outcome.cause == Outcome::Cause::stopped ? "" : "error: ") +
                   describe(event.outcome));
      break;
    case Event::Type::end:
      if (!units_.empty())
        console_.say(fmt::format("{} ended with status {} after {}", session_, event.outcome.status, elapsed));
      break;
  }
}

void Progress::member_changed(const Member& member) {
  std::map<std::string, Known>& unit = units_[member.unit];
  Known& known = unit[member.name];
  known.member = member;
  if (ending_ || member.state == State::failed) return;
  if (member.state != State::waiting && member.unit == last_wait_.first) last_wait_ = {};
  if (starting_ && console_.has_status_block() && member.state != State::restarting) return;
  if (member.state <= State::starting && member.detail.empty()) return;
  const Code code = code_named(member.code);
  const bool is_step = (code == Code::reaching_agent || code == Code::receiving_files) && !contains(member.detail, ":");
  if (is_brief && (is_step || member.state == State::ready || member.state == State::done ||
                   (member.state == State::waiting && member.restarts == 0)))
    return;
  // The members of a unit often wait for the same thing, and that is said once.
  if (member.state == State::waiting) {
    const auto before = std::exchange(last_wait_, {member.unit, member.detail});
    if (before == last_wait_) return;
  }
  // A probe can fail in new words several times a second.
  if (member.state == State::running && ++known.probe_reports > 3 && now() - known.last_report < 30s) return;
  known.last_report = now();
  Member shown = member;
  if (member.state == State::waiting && code != Code::waiting_for_replica) shown.name = member.unit;
  if (member.state == State::done) shown.detail.clear();
  console_.say(line_about(shown));
}

void Progress::draw() {
  std::vector<Row> rows;
  for (const auto& [name, unit] : units_) {
    int ready = 0;
    std::string why;
    for (const auto& [member_name, known] : unit) {
      const bool is_ready = known.member.state == State::ready || known.member.state == State::done;
      ready += is_ready ? 1 : 0;
      if (!is_ready && why.empty()) why = line_about(known.member);
    }
    rows.push_back({"  " + name, fmt::format("{}/{}", ready, unit.size()), why.empty() ? "ready" : why});
  }
  const auto elapsed =
      std::chrono::floor<std::chrono::seconds>(std::max(std::chrono::system_clock::now(), started_) - started_);
  const std::string block = fmt::format("starting {} ({})\n{}", session_, format_duration(elapsed), format_table(rows));
  console_.show_status(split(trim(block), '\n'));
}

Task<> Progress::tick() {
  while (starting_ && console_.has_status_block()) {
    draw();
    co_await sleep_for(100ms);
  }
}

}  // namespace muster::cli
