#include "status/history.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "status/cause.hpp"
#include "status/report.hpp"

namespace muster {
namespace {
using Kind = Moment::Kind;
using State = Member::State;

/// Beyond so many, the first ones and the newest stay.
constexpr std::size_t most_heard = 20'000;
constexpr std::size_t first_kept = 1000;

Moment moment_of(const Member& member, WallTime time) {
  const bool is_restart = member.state == State::restarting;
  const Kind kind = is_restart ? Kind::restart : (code_named(member.code) == Code::queued ? Kind::queue : Kind::state);
  const std::string state = state_name(member.state);
  const char* const joint = member.state == State::waiting ? " " : ": ";
  return {time, kind, member.name, member.detail.empty() ? state : state + joint + member.detail,
          is_restart || member.state == State::failed};
}

/// Without a session's events, the pods still tell of their first start.
void add_steps(const JobStatus& job, std::vector<Moment>& all) {
  if (job.queue && job.started && job.began && job.via != "session") {
    all.push_back({*job.began, Kind::queue, "job",
                   fmt::format("left the queue {} after {}", *job.queue, format_duration(*job.began - *job.started))});
  }
  for (const MemberStatus& each : job.all_members()) {
    for (const Step& step : each.timeline) all.push_back({step.time, Kind::state, each.member.name, step.name});
    if (each.member.restarts > 0 && !each.timeline.empty()) {
      all.push_back({each.timeline.back().time, Kind::restart, each.member.name,
                     "has had " + counted(each.member.restarts, "restart"), true});
    }
  }
}

}  // namespace

JsonObject to_json(const Moment& moment) {
  constexpr std::array kinds{"state", "restart", "queue", "notice", "kubernetes"};
  return {{"type", "moment"},
          {"time", format_time(moment.time)},
          {"kind", kinds.at(static_cast<std::size_t>(moment.kind))},
          {"about", moment.about},
          {"text", moment.text},
          {"trouble", moment.is_trouble}};
}

void History::add(Moment moment) {
  heard_.push_back(std::move(moment));
  if (heard_.size() <= most_heard) return;
  heard_.erase(heard_.begin() + first_kept);
  ++left_out_;
}

void History::hear(const Json& printed) {
  const std::optional<Event> event = event_from(printed);
  const std::optional<WallTime> time = parse_time(Field(printed)["time"].text());
  if (!event || !time) return;
  switch (event->type) {
    case Event::Type::member: {
      const std::pair gist(event->member.state, event->member.code);
      const auto [last, is_first] = last_.try_emplace(event->member.name, gist);
      if (is_first || std::exchange(last->second, gist) != gist) add(moment_of(event->member, *time));
      break;
    }
    case Event::Type::ready: add({*time, Kind::state, "job", "ready"}); break;
    case Event::Type::notice: add({*time, Kind::notice, "job", event->message}); break;
    case Event::Type::ending:
      has_outcome_ = true;
      add({*time, Kind::state, "job", "ending: " + event->outcome.reason, event->outcome.status != 0});
      break;
    case Event::Type::end: break;
  }
}

std::vector<Moment> History::moments(const JobStatus& job, const std::vector<ClusterEvent>& events) const {
  std::vector<Moment> all(heard_.begin(), heard_.end());
  if (left_out_ > 0)
    all.push_back(
        {heard_.at(first_kept - 1).time, Kind::notice, "job", "left out here: " + counted(left_out_, "event")});
  if (last_.empty()) add_steps(job, all);
  for (const ClusterEvent& event : events) {
    // The kubelet warns of each look at a program that is still starting.
    if (event.message.starts_with("Startup probe failed")) continue;
    all.push_back(
        {event.time, Kind::kubernetes, event.about, event.reason + ": " + event.message, event.type == "Warning"});
  }
  std::multimap<WallTime, Moment> in_order;
  for (Moment& each : std::exchange(all, {})) {
    const WallTime place = each.latest();
    in_order.emplace(place, std::move(each));
  }
  for (auto& [time, each] : in_order) all.push_back(std::move(each));
  // Kubernetes' times are whole seconds, and other clocks than the coordinator's.
  if (job.started)
    all.insert(all.begin(), {all.empty() ? *job.started : std::min(*job.started, all.front().time), Kind::state, "job",
                             "submitted"});
  if (job.ended) {
    const std::string why = has_outcome_ || job.reason.empty() ? "" : ": " + job.reason;
    all.push_back({all.empty() ? *job.ended : std::max(*job.ended, all.back().time), Kind::state, "job",
                   lower_case(phase_name(job.phase)) + why, job.phase == Phase::failed});
  }
  return all;
}

}  // namespace muster
