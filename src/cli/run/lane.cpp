#include "cli/run/lane.hpp"

#include <fmt/core.h>

#include "jobs/project/remarks.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/worker.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

/// A short run is spared the copying of files that it has not had to read.
constexpr Duration time_before_copying = 2s;

class RunDriver : public Driver {
 public:
  RunDriver(const Version& code, std::optional<RecordingDriver>& recorder) : code_(code), recorder_(recorder) {}

  void before_run(Coordinator& coordinator, control::Server&) override {
    coordinator.packed[code_.script.path] = code_.mirror;
  }
  /// A replica that is replaced later gets the code as it was, whatever has been edited since.
  Task<> run(Coordinator&) override {
    co_await sleep_for(time_before_copying);
    if (const auto& copy = code_.mirror->package()->copy_the_rest) co_await run_blocking(copy);
  }
  Task<> before_release(Coordinator& coordinator) override {
    if (recorder_) co_await recorder_->before_release(coordinator);
  }
  void hear(const LogLines& lines) override {
    if (recorder_) recorder_->hear(lines);
  }
  void on_event(const Event& event) override {
    if (recorder_) recorder_->on_event(event);
    if (event.type == Event::Type::end) outcome = event.outcome;
  }

  Outcome outcome;

 private:
  const Version& code_;
  std::optional<RecordingDriver>& recorder_;
};

}  // namespace

SubmitOptions RunRequest::submit_options() const {
  SubmitOptions options = flags.options();
  options.keeps_replicas = is_warm() || script.is_project;
  return options;
}

Task<Version> read_code(const RunRequest& request) {
  const Chosen chosen = co_await choose_files(code_of(request.script));
  const std::string cache = projects_folder(default_state_folder());
  try {
    co_return co_await run_blocking([script = request.script, setup = request.setup, chosen, cache,
                                     is_warm = request.is_warm(), is_exact = !request.each.empty()]() mutable {
      Package package = Depot().keep(script.path, chosen, is_warm && script.is_folder ? cache : "");
      script.setup = read_setup(setup, package->entries);
      return Version{script, std::make_shared<Mirror>(std::move(package), place_of_code(script), cache, is_exact)};
    });
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

Task<> tell_about(Console& console, Version code) {
  const Package package = code.mirror->package();
  for (const std::string& remark : co_await remarks_on(code.script, package->entries)) console.say(remark);
  for (const std::string& link : package->loose_links) console.say(about_loose_link(link));
}

std::string name_number(const std::string& name, int taken) {
  return taken == 0 ? name : fmt::format("{}-{}", name, taken + 1);
}

Task<Order> Lane::order_for(Script script) {
  const SubmitOptions options = request_.submit_options();
  const bool is_first = !destination_;
  if (is_first) destination_ = co_await destination_for(context_, options.session, false)("");
  script.name = name_;
  Submission submission = co_await prepare(std::move(script), options, [this](std::string) -> Task<Destination> {
    co_return destination_.value_or(Destination());
  });
  for (const std::string& note : is_first ? submission.notes : std::vector<std::string>()) context_.console.say(note);
  co_return std::get<Order>(std::move(submission.what));
}

Task<> Lane::serve(Version first, std::function<Task<>()> work, int skipped) {
  const bool may_move_on = first.script.is_project || request_.parallel > 1;
  for (int taken = skipped;; ++taken) {
    name_ = name_number(first.script.name, taken);
    const auto tell_and_work = [&]() -> Task<> {
      if (taken > skipped)
        context_.console.say(
            fmt::format("{} is in use, so this is {}", name_number(first.script.name, skipped), name_));
      co_await work();
    };
    if (co_await serve_as(first.script, tell_and_work, may_move_on && taken < skipped + most_names)) break;
  }
  if (pool_ && pool_->left_idle() > 0) {
    const bool is_local = request_.flags.session.place.local;
    context_.console.say(
        fmt::format("keeping {} for {}, for the next run of {}; `muster delete {}{}` ends that",
                    counted(static_cast<std::int64_t>(pool_->left_idle()), is_local ? "workspace" : "pod"),
                    format_duration(request_.keep), name_, name_, place_of(request_.flags.session.place)));
  }
}

Task<bool> Lane::serve_as(Script script, std::function<Task<>()> work, bool may_move_on) {
  const std::optional<Order> order = co_await run_until(order_for(std::move(script)), stopped_.wait());
  if (!order) co_return true;
  // Making a coordinator checks the plan, before anything is created for it.
  std::ignore = Coordinator(order->plan, order->options);
  succession_ = first_succession(order->options, order->record);
  ReplicaPool& pool =
      pool_.emplace(order->plan, with_defaults(order->options),
                    ReplicaPool::Settings{request_.is_series(), request_.keep, succession_.custody, context_.notice()});
  bool has_name = true;
  const auto claim_and_work = [&]() -> Task<> {
    const Duration limit = order->options.timeout > 0s ? order->options.timeout : Duration::max();
    try {
      // Otherwise the one session claims the name, and tells of a failure as its outcome.
      if ((may_move_on || request_.is_series()) && !co_await with_timeout(limit, race(pool.claim(), stopped_.wait())))
        throw CausedError({.code = Code::setup_timeout, .duration = limit});
    } catch (const NameTaken&) {
      if (!may_move_on) throw;
      has_name = false;
    }
    if (has_name && !stopped_.is_set()) co_await work();
  };
  co_await alongside(finally(claim_and_work(), pool.close(), Duration::max()), pool.run());
  co_return has_name;
}

Task<Outcome> Lane::run(Version code, std::string label) {
  Order order = co_await order_for(code.script);
  if (stopped_.is_set()) co_return Outcome{Outcome::Cause::stopped, status_};
  const bool is_series = request_.is_series();
  std::optional<RecordingDriver> recorder;
  // The runs of a series are saved only on this machine, since a record would hold up the next one.
  if (destination_ && destination_->client && !is_series)
    recorder.emplace(*destination_->client, order.record, context_.notice());
  RunDriver driver(code, recorder);
  SessionFlags flags = request_.flags.session;
  flags.lifeline.reset();
  co_await run_attached(
      context_, flags, std::move(order.plan), order.options, &driver, is_series ? Succession() : succession_,
      {pool_->factory(), &of_session_, std::move(label), request_.is_warm() || code.script.is_project});
  const std::string advice = driver.outcome.cause != Outcome::Cause::failed
                                 ? ""
                                 : co_await run_blocking([script = code.script, outcome = driver.outcome] {
                                     return advice_on_failure(script, outcome);
                                   });
  if (!advice.empty()) context_.console.say(advice);
  co_return driver.outcome;
}

void Lane::stop_session(const std::string& reason) {
  if (of_session_) of_session_(reason, 128 + SIGTERM, false);
}

void Lane::interrupt(const std::string& reason, int status, bool again) {
  if (!stopped_.is_set()) status_ = status;
  stopped_.set();
  if (of_session_) of_session_(reason, status, again);
  if (again && pool_) pool_->hurry();
}

int Lane::status() const {
  if (stopped_.is_set() || !pool_ || !pool_->loss()) return status_;
  return pool_->loss().code == Code::deleted ? 128 + SIGTERM : status_muster_failed;
}

Task<> with_interrupts(Context& context, std::optional<int> lifeline, Interrupt interrupt, Task<> work) {
  const AtExit restore([&, usual = std::exchange(context.interrupt, interrupt)] { context.interrupt = usual; });
  const auto heed_lifeline = [&]() -> Task<> {
    co_await await_hang_up(lifeline);
    interrupt("stopped, because its lifeline was closed", 128 + SIGHUP, false);
  };
  co_await alongside(std::move(work), heed_lifeline());
}

Task<int> run_once(Context& context, const RunRequest& request) {
  const Version code = co_await read_code(request);
  co_await tell_about(context.console, code);
  Lane lane(context, request);
  std::optional<int> status;
  const auto work = [&]() -> Task<> { status = (co_await lane.run(code)).status; };
  co_await with_interrupts(context, request.flags.session.lifeline, std::bind_front(&Lane::interrupt, &lane),
                           lane.serve(code, work));
  co_return status.value_or(lane.status());
}

}  // namespace muster::cli
