#include "cli/followed.hpp"

#include <fmt/core.h>

#include "cli/progress.hpp"
#include "logs/lines.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

class Follower {
 public:
  Follower(Context& context, const std::string& name)
      : context_(context), name_(name), progress_(context.console, name) {}

  void hear(const JsonObject& now) {
    status = now;
    const Field job(status);
    for (const Field member : job["members"].items()) {
      const std::string gist = member["state"].text() + member["detail"].text();
      if (std::exchange(told_[member["pod"].text()], gist) != gist)
        emit({.type = Event::Type::member, .member = member_from(member)});
      if (member["stuck"].exists())
        give_up(member["name"].text(), member["name"].text() + " " + member["detail"].text(), member["stuck"].text());
    }
    const std::string phase = job["phase"].text();
    if (std::exchange(phase_, phase) != phase &&
        (phase == "Suspended" || (phase == "Failed" && !job["ended"].exists()))) {
      emit({.type = Event::Type::notice, .message = fmt::format("{} is {}: {}", name_, phase, job["reason"].text())});
    }
    if (phase == "Running" && !std::exchange(announced_, true)) emit({.type = Event::Type::ready});
    if (job["active"].is_true() || phase == "Restarting" || job["ended"].exists()) started_.set();
  }

  /// Returns when there is no use in following on.
  Task<> await_failure() {
    const auto limit_start = [this]() -> Task<> {
      const Duration timeout = context_.arguments.session.timeout;
      if (timeout == 0s || co_await with_timeout(timeout, started_.wait())) co_return;
      give_up("",
              fmt::format("{} did not run within the timeout of {}: {}", name_, format_duration(timeout),
                          Field(status)["reason"].text()),
              "if it only needs longer, raise --timeout");
    };
    co_await alongside(alongside(hopeless_.wait(), limit_start()), progress_.tick());
  }

  [[nodiscard]] Outcome outcome() const {
    if (Field(status)["outcome"].exists()) return outcome_from(Field(status)["outcome"]);
    return failure_.value_or(
        Outcome{Outcome::Cause::error, status_muster_failed, "", "the job was deleted from the cluster"});
  }

  void emit(const Event& event) {
    progress_.show(event);
    if (context_.arguments.output == "json") context_.console.print(to_json_text(to_json(event)) + "\n");
  }

  Json status;

 private:
  void give_up(const std::string& source, const std::string& reason, const std::string& hint) {
    if (!failure_) failure_ = Outcome{Outcome::Cause::error, status_muster_failed, source, reason, hint};
    hopeless_.set();
  }

  Context& context_;
  std::string name_;
  Progress progress_;
  Labels told_;
  std::string phase_;
  bool announced_ = false;
  Latch started_;
  Latch hopeless_;
  std::optional<Outcome> failure_;
};

}  // namespace

Task<Json> await_phase(Context& context, ClusterJob& job, std::string name, std::string phase) {
  Json status;
  Latch settled;
  const auto hear = [&](const JsonObject& now) {
    if (settled.is_set()) return;
    const std::string before = Field(status)["reason"].text();
    status = now;
    const std::string reason = Field(status)["reason"].text();
    if (now.at("phase") == phase.c_str() || now.at("phase") == "Failed") settled.set();
    if (!settled.is_set() && phase == "Running" && !reason.empty() && reason != before) context.console.say(reason);
  };
  const Duration timeout = context.arguments.session.timeout;
  const LogQuery silently{.follow = true, .filter = {{}, {"*"}, "", ""}, .progress = hear};
  co_await with_timeout(timeout > 0s ? timeout : Duration::max(), race(settled.wait(), job.logs(silently, {})));
  const Field last(status);
  if (last["phase"].text() == phase) co_return status;

  Outcome outcome{.reason = fmt::format("{} is {}{}: {}", name, last["phase"].text(),
                                        settled.is_set() || last["phase"].text() == "Deleted"
                                            ? ""
                                            : " after the timeout of " + format_duration(timeout),
                                        last["reason"].text()),
                  .hint = fmt::format("it stays until `muster notebook delete {}`", name)};
  LastLines lines;
  co_await with_timeout(
      5s, job.logs({.tail = 10}, [&](const LogLines& some) -> Task<> { co_return lines.add(some.text); }));
  outcome.last_lines = lines.get();
  throw Error(describe(outcome));
}

Task<int> follow_job(Context& context, kube::Client& client, ClusterJob& job, std::string name, Recorder recorder) {
  Follower follower(context, name);
  const auto show = [&, filter = context.log_filter(), style = context.log_style()](LogLines lines) {
    recorder.hear(lines);
    std::string storage;
    lines.text = filter.apply(lines, storage);
    if (!lines.text.empty()) context.console.print(lines, style);
    return context.console.room();
  };
  co_await race(job.logs({.follow = true, .progress = [&](const JsonObject& status) { follower.hear(status); }}, show),
                follower.await_failure());

  Outcome outcome = follower.outcome();
  if (outcome.status != 0) outcome.last_lines = recorder.last_lines_of(outcome.source);
  follower.emit({.type = Event::Type::ending, .outcome = outcome});
  if (Field(follower.status)["ended"].exists()) {
    follower.status.as_object()["outcome"] = to_json(outcome);
    co_await recorder.write(client, follower.status.as_object());
  }
  follower.emit({.type = Event::Type::end, .outcome = outcome});
  co_return outcome.status;
}

}  // namespace muster::cli
