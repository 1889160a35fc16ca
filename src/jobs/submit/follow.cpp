#include "jobs/submit/follow.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/wait.hpp"
#include "status/verdict.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr Duration pickup_patience = 5s;

bool is_picked_up(const JobStatus& status) { return code_named(status.code) != Code::not_picked_up; }

std::string no_operator_for(const std::string& name) {
  return fmt::format(
      "no operator has picked {} up after {}: the cluster has the kind, but its operator may not run, or not watch "
      "this "
      "namespace. `--via session` needs none",
      name, format_duration(pickup_patience));
}

const MemberStatus* first_stuck(const JobStatus& status) {
  for (const MemberStatus& member : status.all_members()) {
    if (member.stuck) return &member;
  }
  return nullptr;
}

/// Turns each new status into the events that say what has changed.
class Teller {
 public:
  explicit Teller(std::function<void(const Event&)> tell) : tell_(std::move(tell)) {}

  void hear(const JobStatus& status) {
    for (const MemberStatus& each : status.all_members()) {
      const std::pair gist(each.member.state, each.member.detail);
      const auto [known, is_new] = told_.try_emplace(each.pod, gist);
      if (is_new || std::exchange(known->second, gist) != gist)
        tell_({.type = Event::Type::member, .member = each.member});
    }
    const bool is_paused = status.phase == Phase::suspended || (status.phase == Phase::failed && !status.ended);
    if (is_paused && last_.phase != status.phase)
      notice(fmt::format("{} is {}: {}", status.name, phase_name(status.phase), status.reason));
    if (status.phase == Phase::queued && status.reason != last_.reason) notice(status.name + " " + status.reason);
    if (status.phase == Phase::running && !std::exchange(announced_, true)) tell_({.type = Event::Type::ready});
    last_ = status;
  }

  Task<> warn_without_operator() {
    co_await sleep_for(pickup_patience);
    if (!is_picked_up(last_)) notice(no_operator_for(last_.name));
  }

  void notice(const std::string& message) const { tell_({.type = Event::Type::notice, .message = message}); }

 private:
  std::function<void(const Event&)> tell_;
  /// By pod name.
  std::map<std::string, std::pair<Member::State, std::string>> told_;
  JobStatus last_;
  bool announced_ = false;
};

/// The operator knows only which pod has exited first. The lines also tell which of them has only lost a peer.
Outcome with_first_cause(const JobStatus& status, Outcome told, const LogRecorder& lines) {
  std::vector<Failure> failures;
  for (const MemberStatus& each : status.all_members()) {
    const std::string& name = each.member.name;
    const bool has_failed = each.exit && !each.exit->ok() && each.exit->kind != Exit::Kind::disrupted;
    const Failure failure =
        Failure::of(name, has_failed ? *each.exit : Exit{Exit::Kind::exited, told.status, {Code::raised}},
                    lines.last_lines_of(name));
    if (!has_failed && failure.complaint.kind != Complaint::Kind::own) continue;
    failures.insert(name == told.source ? failures.begin() : failures.end(), failure);
  }
  told.last_lines = Failure::of(told.source, {}, lines.last_lines_of(told.source)).last_lines;
  if (failures.empty() || failures.front().source != told.source) return told;
  const auto first = std::find_if_not(failures.begin(), failures.end(), std::mem_fn(&Failure::follows_a_peer));
  Verdict verdict{Outcome::Cause::failed, first == failures.end() ? failures.front() : *first};
  for (const Failure& failure : failures) verdict.add_other(failure);
  return to_outcome(verdict);
}

Outcome outcome_after(const Waited& waited, Duration timeout, const LogRecorder& lines) {
  const JobStatus& status = waited.last;
  if (status.outcome)
    return status.outcome->status == 0 ? *status.outcome : with_first_cause(status, *status.outcome, lines);
  if (const MemberStatus* stuck = first_stuck(status); stuck != nullptr && stuck->exit) {
    const std::string& name = stuck->member.name;
    Failure failure = Failure::of(name, *stuck->exit, lines.last_lines_of(name));
    failure.exit.status = status_muster_failed;
    return to_outcome({Outcome::Cause::error, std::move(failure)});
  }
  const bool is_late = waited.end == Waited::End::timed_out;
  const Cause cause{is_late ? Code::start_timeout : Code::session_deleted};
  return {.cause = Outcome::Cause::error,
          .status = status_muster_failed,
          .reason = is_late ? fmt::format("{} did not run within the timeout of {}: {}", status.name,
                                          format_duration(timeout), status.reason)
                            : "the job was deleted from the cluster",
          .hint = hint(cause),
          .code = std::string(code_name(cause.code))};
}

}  // namespace

Task<Outcome> follow_job(kube::Client& client, ClusterJob& job, RecordSettings record, Duration timeout,
                         Audience audience) {
  LogRecorder lines;
  Teller teller([&](const Event& event) {
    lines.hear(event);
    audience.on_event(event);
  });
  const JobWait wait{.until = [](const JobStatus& status) { return first_stuck(status) != nullptr; },
                     .limit = timeout,
                     .lifts_limit =
                         [](const JobStatus& status) {
                           return status.active == true || status.phase == Phase::restarting || status.ended;
                         },
                     .hear = [&](const JobStatus& status) { teller.hear(status); },
                     .lines =
                         [&](const LogLines& some) {
                           lines.hear(some);
                           return audience.on_lines(some);
                         }};
  Waited waited = co_await alongside(await_job(job, wait), teller.warn_without_operator());
  const Outcome outcome = outcome_after(waited, timeout, lines);
  audience.on_event({.type = Event::Type::ending, .outcome = outcome});
  if (JobStatus& status = waited.last; status.ended) {
    status.outcome = outcome;
    status.complete(client.server_time());
    co_await write_record(client, std::move(record), status, std::move(lines), [&](const std::string& text) {
      audience.on_event({.type = Event::Type::notice, .message = text});
    });
  }
  audience.on_event({.type = Event::Type::end, .outcome = outcome});
  co_return outcome;
}

Task<> warn_without_operator(ClusterJob& job, kube::Notice notice) {
  try {
    const Waited waited = co_await await_job(job, {.until = is_picked_up, .limit = pickup_patience});
    if (waited.end == Waited::End::timed_out) notice(no_operator_for(waited.last.name));
  } catch (const kube::ApiError& error) {
    notice(fmt::format("cannot see whether an operator picks it up: {}", error.what()));
  }
}

}  // namespace muster
