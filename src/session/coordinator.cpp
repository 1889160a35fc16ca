#include "session/coordinator.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "kube/api_error.hpp"
#include "plan/validate.hpp"
#include "session/files/transfer.hpp"
#include "session/machine/views.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
namespace input = machine::input;
using machine::MemberId;
using machine::MemberState;

std::string not_ready_in_time(const MemberState& member, Duration timeout) {
  return member.name + " " + sentence({.code = Code::start_timeout, .duration = timeout, .because = {member.detail}});
}

}  // namespace

SessionOptions with_defaults(SessionOptions options) {
  options.state_folder =
      options.state_folder.empty() ? default_state_folder() : std::filesystem::absolute(options.state_folder).string();
  return options;
}

Coordinator::Coordinator(Plan plan, SessionOptions options, const BackendFactory& make, Succession succession)
    : options_(with_defaults(std::move(options))),
      succession_(std::move(succession)),
      backend_(
          make(plan, options_,
               {.notice = [this](const std::string& text) { notice(text); },
                .lost =
                    [this](Cause cause) {
                      if (cause.code != Code::pods_unseen) dismissed.set();
                      const std::string& heirs = succession_.replacements;
                      if (cause.code == Code::taken_over && !heirs.empty() && cause.subject.starts_with(heirs))
                        journal_.leave_to_successor();
                      feed(input::Lost{std::move(cause)});
                    },
                .asked_to_stop = [this] { stop_for_deletion(); },
                .summary = [this] { return summary(); },
                .saved_state = [this] { return saved_state(); },
                .gang = {.pods_needed = [this] { return pods_needed(); },
                         .queued = [this](Cause cause) { feed(input::Queued{std::move(cause)}); },
                         .admitted = [this] { feed(input::Admitted{}); },
                         .requeue = [this](Cause cause) { feed(input::Requeue{std::move(cause)}); },
                         .refused = [this](Cause cause) { feed(input::Fault{std::move(cause), state_.plan.name}); }}})),
      values_(state_, *backend_),
      journal_(options_, [this](const std::string& text) { notice(text); }),
      earlier_results_(options_.state_folder, plan.name, [this](const std::string& text) { notice(text); }),
      transfers_(transfers_at_once) {
  validate(plan);
  check(plan);
  backend_->take_custody(succession_.custody);
  state_ = machine::initial_state(
      std::move(plan), {options_.timeout, options_.keep_on_failure, backend_->traits().assigns_addresses_late});
}

void Coordinator::check(const Plan& plan) const {
  backend_->check(plan);
  // The first plan may be for a dry run or for a coordinator elsewhere, so its descriptors are checked when it runs.
  if (!state_.units.empty()) backend_->check_descriptors(plan);
  if (state_.units.empty() && !succession_.custody.anchor_uid.empty()) return;  // Its replicas have their files.
  for (const RoleSpec& role : plan.roles) {
    for (const Transfer& file : role.files) {
      if (std::error_code absent; has(role.name) || std::filesystem::exists(file.local, absent)) continue;
      refuse(plan, "roles." + role.name + ".files", file.local + " does not exist");
    }
  }
}

void Coordinator::feed(machine::Input input) {
  if (!inherited_.empty()) return deferred_.push_back(std::move(input));
  const machine::Surroundings surroundings{.now = has_run_ ? now() - began_ : 0s,
                                           .last_lines =
                                               [this](const MemberId& id) {
                                                 const std::shared_ptr<Run> run = run_of(id);
                                                 return run && run->log != nullptr ? run->log->last_lines()
                                                                                   : std::vector<std::string>();
                                               },
                                           .check = [this](const Plan& plan) { check(plan); },
                                           .last_output = std::max(journal_.last_output(), began_) - began_};
  starting_ = {};
  for (machine::Action& action : advance(state_, std::move(input), surroundings)) pending_.push_back(std::move(action));
  if (std::exchange(carrying_out_, true)) return;
  while (!pending_.empty()) {
    const machine::Action action = std::move(pending_.front());
    pending_.pop_front();
    std::visit([this](const auto& each) { carry_out(each); }, action);
  }
  carrying_out_ = false;
  std::erase_if(work_, [this](const auto& entry) { return !has(entry.first); });
  backend_->summary_changed();
  changed_.notify();
}

Task<Outcome> Coordinator::run() {
  if (std::exchange(has_run_, true)) throw std::logic_error("a session runs only once");
  began_ = now();
  const auto stop_on_cancellation = [this]() -> Task<> {
    stop("the session's owner was cancelled", 0);
    co_await forever();
  };
  co_await stoppable(with_scope([this](Scope& scope) { return conduct(scope); }), stop_on_cancellation());
  co_return outcome().value_or(Outcome{});
}

Task<> Coordinator::conduct(Scope& scope) {
  scope_ = &scope;
  scope.spawn([&]() -> Task<> {
    co_await hurried_.wait();
    scope.hurry();
  });
  scope.spawn(ring_alarms());
  feed(input::Began{});
  co_await claim(scope);
  co_await release_due_.wait();
  co_await release();
  if (!has_announced_end_) ended_at_ = std::chrono::system_clock::now();
  co_await announce_end();
  co_await journal_.tidy_up();
  scope_ = nullptr;
  scope.cancel("the session has ended");
}

Task<> Coordinator::announce_end() {
  if (std::exchange(has_announced_end_, true)) co_return;
  const Event end{.type = Event::Type::end, .outcome = outcome().value_or(Outcome{})};
  // Whoever hears of the end may read the run's record at once.
  co_await journal_.flush();
  co_await save();
  journal_.write(end);
  co_await journal_.flush();
  if (options_.on_event) options_.on_event(end);
}

Task<> Coordinator::claim(Scope& scope) {
  try {
    backend_->check_descriptors(plan());
    if (!co_await run_until(backend_->claim(), release_due_.wait())) co_return;
  } catch (const std::runtime_error& error) {
    const bool is_bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
    co_return feed(input::Fault{kube::cause_of(error, is_bad_input ? Code::bad_input : Code::muster_failed)});
  }
  const std::string inherited = backend_->inherited_state();
  if (inherited.empty()) {
    scope.spawn(backend_->maintain());
    co_await journal_.open(options_.state_folder, plan().name);
  } else {
    co_await adopt(scope, inherited);
  }
  scope.spawn(journal_.run());
  if (on_breakpoint && !journal_.python_hook().empty()) {
    try {
      scope.spawn(serve_breakpoints_here(Listener::unix_socket(journal_.folder().debug_socket())));
    } catch (const Error& error) {
      notice(fmt::format("breakpoint() does not work on this machine: {}", error.what()));
    }
  }
  if (!succession_.custody.key.empty())
    co_await journal_.keep_custody({{"key", succession_.custody.key}, {"epoch", backend_->epoch()}});
  co_await save();
  opened_.set();
  inherited.empty() ? feed(input::Claimed{}) : resume();
  if (backend_->is_gang()) scope.spawn(keep_gang_whole());
}

Task<> Coordinator::serve_breakpoints_here(Listener listener) {
  while (true)
    scope_->spawn(journal_.excuse_silence(on_breakpoint(std::make_unique<AsyncFd>(co_await listener.accept()))));
}

Task<> Coordinator::ring_alarms() {
  while (true) {
    const Duration alarm = state_.alarm;
    const TimePoint time = began_ + std::min(alarm, TimePoint::max() - began_);
    if (!co_await with_deadline(time, changed_.until([&] { return state_.alarm != alarm; }))) feed(input::Alarm{});
  }
}

Task<> Coordinator::release() {
  ended_at_ = std::chrono::system_clock::now();
  tell_peaks();
  // Whoever has detached a session can learn of its failure from the record alone.
  if (before_release && (opened_.is_set() || !options_.inherited_anchor.empty()) && !state_.lost)
    co_await before_release();
  Cause problem;
  try {
    co_await backend_->release();
  } catch (const Error& error) {
    problem = kube::cause_of(error, Code::not_removed);
  }
  feed(input::Released{std::move(problem)});
}

void Coordinator::add(RoleSpec role) { feed(input::AddRole{std::make_shared<RoleSpec>(std::move(role))}); }

void Coordinator::add(TaskSpec task) { feed(input::AddTask{std::make_shared<TaskSpec>(std::move(task))}); }

Task<> Coordinator::remove(std::string name) {
  feed(input::Remove{name});
  co_await changed_.until([&] { return !has(name) || !state_.units.at(name).removed; });
}

Duration Coordinator::timeout() const { return options_.timeout > 0s ? options_.timeout : Duration::max(); }

Task<> Coordinator::scale(std::string role, int replicas) {
  feed(input::Scale{role, replicas});
  const auto is_stopped = [&] { return !has(role) || state_.units.at(role).is_stopped(); };
  std::size_t settled = 0;
  const auto has_settled = [&] {
    if (is_stopped()) return true;
    const std::vector<MemberState>& members = state_.units.at(role).members;
    while (settled < members.size() &&
           (members[settled].retired ? !members[settled].live : members[settled].is_ready()))
      ++settled;
    return settled == members.size();
  };
  const bool in_time = co_await with_timeout(timeout(), changed_.until(has_settled));
  if (is_stopped()) throw Error(role + " was stopped");
  if (in_time || has_settled()) co_return;
  const MemberState& late = state_.units.at(role).members.at(settled);
  throw Error(late.retired ? fmt::format("{} is still being removed after {}", late.name, format_duration(timeout()))
                           : not_ready_in_time(late, timeout()));
}

Task<bool> Coordinator::ready(std::string name) {
  std::ignore = unit_named(state_, name);
  co_await changed_.until([&] {
    return !has(name) || state_.units.at(name).was_ready || state_.units.at(name).is_stopped() || state_.verdict;
  });
  co_return has(name) && state_.units.at(name).was_ready;
}

/// Waits for the replica's current run to be ready, and sends it the delivery unless that run is `served_run`.
Task<> Coordinator::deliver_to(MemberId id, Delivery delivery, std::int64_t& served_run) {
  const auto member = [&]() -> const MemberState& { return unit_named(state_, id.unit).members.at(id.index); };
  if (!co_await with_timeout(timeout(), changed_.until([&] { return member().retired || member().can_host(); })))
    throw CausedError({Code::start_timeout}, not_ready_in_time(member(), timeout()));
  if (member().retired || member().state == Member::State::done) co_return;
  served_run = member().run_number;
  const std::shared_ptr<UnitWork> work = work_of(id.unit);
  const std::shared_ptr<Run> run = run_of(id);
  try {
    co_await run_until(work->deliveries.send(std::move(delivery), run->replica, values_.evaluator(id)),
                       run->stop.wait());
  } catch (const Error& error) {
    if (!run->stop.is_set()) throw Error(run->name + ": " + error.what());
  }
}

Task<> Coordinator::deliver(std::string role, std::string local, std::string remote) {
  if (!is_role(role)) throw InputError(role + " is a task, but files go to a role");
  const Delivery delivery = co_await pack_for_delivery({local, remote.empty() ? last_step(local) : remote});
  const auto is_stopped = [&] { return !has(role) || state_.units.at(role).is_stopped(); };
  std::map<int, std::int64_t> served;
  std::string problem;
  bool only_late = true;
  bool any_lacked_it = true;
  // Each replica gets its turn, whatever happens to the others.
  const auto serve = [&](MemberId id) -> Task<> {
    try {
      co_await deliver_to(id, delivery, served[id.index]);
    } catch (const Error& error) {
      only_late = only_late && kube::cause_of(error).code == Code::start_timeout;
      if (problem.empty()) problem = error.what();
    }
  };
  const auto serve_all = [&](Scope& scope) -> Task<> {
    any_lacked_it = false;
    for (const MemberState& member : unit_named(state_, role).members) {
      const bool has_it = member.is_heeded() && served[member.index] == member.run_number;
      if (has_it || member.retired || member.state == Member::State::done) continue;
      any_lacked_it = true;
      scope.spawn(serve({role, member.index}));
    }
    // The last round must not wait, or a replica could be replaced between it and the addition below.
    if (!any_lacked_it) work_of(role)->deliveries.add(delivery);
    co_return;
  };
  // A replica that is replaced meanwhile gets the file again.
  while (any_lacked_it && problem.empty()) {
    if (!is_stopped()) co_await run_until(with_scope(serve_all), changed_.until(is_stopped));
    if (is_stopped()) throw Error(role + " was stopped");
  }
  if (problem.empty()) co_return;
  if (!only_late) throw Error(problem);
  work_of(role)->deliveries.add(delivery);
  throw Error(problem + "; it gets the file if it becomes ready, and the replicas that are ready have it");
}

void Coordinator::stop(std::string reason, int status) {
  feed(input::Stop{{.code = Code::stopped, .message = std::move(reason)}, status});
}

void Coordinator::stop_for_deletion() {
  dismissed.set();
  backend_->session_ends(true);
  feed(input::Stop{{Code::deleted}, 128 + SIGTERM});
}

void Coordinator::hurry() { feed(input::Hurry{}); }

void Coordinator::start_suspended() {
  if (!plan().suspended) throw InputError(plan().name + " is not suspended");
  feed(input::Resume{});
}

void Coordinator::notice(const std::string& message) { emit({.type = Event::Type::notice, .message = message}); }

void Coordinator::emit(const Event& event) {
  journal_.write(event);
  if (options_.on_event) options_.on_event(event);
}

const std::shared_ptr<Coordinator::UnitWork>& Coordinator::work_of(const std::string& unit) {
  std::shared_ptr<UnitWork>& work = work_[unit];
  if (!work) work = std::make_shared<UnitWork>(transfers_, courier_);
  return work;
}

std::shared_ptr<Run> Coordinator::run_of(const MemberId& id) const {
  const auto work = work_.find(id.unit);
  if (work == work_.end() || !work->second->runs.contains(id.index)) return nullptr;
  return work->second->runs.at(id.index);
}

}  // namespace muster
