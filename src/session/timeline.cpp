#include "session/timeline.hpp"

#include "status/report.hpp"

namespace muster {

void note_step(std::vector<Step>& timeline, const machine::MemberState& member, WallTime now) {
  using State = Member::State;
  constexpr std::size_t most_steps = 20;
  const std::string ready = "ready";
  const std::string ended = "ended";
  const std::string last = timeline.empty() ? "" : timeline.back().name;
  if (last == ready || last == ended) return;

  std::string step = member.detail ? headline(member.detail) : state_name(member.state);
  if (member.state == State::waiting && member.detail) step.insert(0, "waiting ");
  if (member.state > State::ready) step = ended;
  if (member.is_ready() || (member.state == State::running && !member.detail)) step = ready;
  if (step != last && (timeline.size() < most_steps || step == ready || step == ended))
    timeline.push_back({std::move(step), now});
}

}  // namespace muster
