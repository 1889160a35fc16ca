#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
using Stage = SessionState::Stage;

void Transition::set_queued(Cause cause) {
  if (!state_.queued_since) state_.queued_since = around_.now;
  state_.deadline = {};
  if (std::exchange(state_.queued, cause) == cause) return;
  actions_.emplace_back(action::TellNotice{state_.plan.name, std::move(cause)});
  actions_.emplace_back(action::Save{});
}

void Transition::leave_queue() {
  state_.time_queued += around_.now - std::exchange(state_.queued_since, std::nullopt).value_or(around_.now);
  state_.queued = {};
  renew_start_waits();
  watch_deadline();
}

void Transition::on(input::Queued queued) {
  if (state_.stage == Stage::running && !state_.plan.suspended) set_queued(std::move(queued.cause));
}

void Transition::on(input::Admitted) {
  if (!state_.queued_since || state_.plan.suspended) return;
  if (const Cause& was = state_.queued; was.code == Code::queued && !was.subject.empty() && !state_.verdict) {
    actions_.emplace_back(action::TellNotice{
        state_.plan.name,
        {.code = Code::admitted, .subject = was.subject, .duration = around_.now - *state_.queued_since}});
  }
  leave_queue();
}

void Transition::on(input::Resume) {
  if (!std::exchange(state_.plan.suspended, false)) return;
  leave_queue();
  turns_stale_ = true;
}

void Transition::renew_start_waits() {
  const auto renew = [this](Wait& wait) {
    const Code code = wait.cause.code;
    if (code == Code::start_timeout || code == Code::replica_not_ready || code == Code::no_address)
      wait_for(wait, wait.cause, timeout());
  };
  renew(state_.start_up);
  for (auto& [name, unit] : state_.units) {
    for (MemberState& member : unit.members) renew(member.wait);
  }
}

void Transition::watch_deadline() {
  const std::optional<Duration> deadline = state_.plan.deadline;
  if (!deadline || state_.queued_since || state_.stage != Stage::running) return;
  wait_for(state_.deadline, {Code::deadline_exceeded},
           *deadline - std::min(*deadline, around_.now - state_.time_queued));
  state_.deadline.cause.duration = *deadline;
}

void Transition::on(input::Requeue requeue) {
  if (state_.stage != Stage::running) return;
  set_queued(requeue.cause);
  actions_.emplace_back(action::DropEarly{});
  begin_session_anew(false);
}

}  // namespace muster::machine
