// Uses every public name and field of include/muster as it was released. Most of the test is that it compiles.
// Programs fill structs in by position or by name, so fields keep their types and order, and new ones come last.

#include <doctest/doctest.h>

#include <boost/asio/steady_timer.hpp>
#include <concepts>
#include <ostream>
#include <utility>

#include "muster/asio.hpp"
#include "muster/error.hpp"
#include "muster/log.hpp"
#include "muster/plan.hpp"
#include "muster/runtime.hpp"
#include "muster/session.hpp"
#include "muster/task.hpp"
#include "muster/value.hpp"

// This is outside muster's namespace, as a program that embeds the library would be.
namespace released {
namespace {
using namespace muster;
using namespace std::chrono_literals;

using Text = std::string;
using Words = std::vector<Text>;
using Values = std::vector<Value>;
using Variables = std::map<Text, Value>;
using Nanoseconds = std::chrono::nanoseconds;

/// Compiles only if `Struct` starts with fields of these types, and the named members have exactly those types too.
template <class Struct, class... Fields>
  requires requires { Struct{std::declval<Fields>()...}; }
struct Layout {
  /// Whether the members come first and in this order, with nothing but padding between them.
  static bool is(Fields Struct::*... members) {
    const Struct sample{};
    auto end = reinterpret_cast<std::uintptr_t>(&sample);
    const auto comes_next = [&end]<class Field>(const Field& field) {
      const auto start = reinterpret_cast<std::uintptr_t>(std::addressof(field));
      return start - std::exchange(end, start + sizeof(Field)) < alignof(Field);
    };
    return (comes_next(sample.*members) && ...);
  }
};

/// Whether these enumerators have the numbers 0, 1, 2 and so on.
template <class... Enumerators>
constexpr bool count_up(Enumerators... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}

static_assert(std::same_as<Labels, std::map<Text, Text>> && std::same_as<Endpoints, std::map<Text, Text>>);
static_assert(std::same_as<Ports, std::map<Text, int>>);
static_assert(std::same_as<Duration, std::chrono::steady_clock::duration>);
static_assert(std::same_as<TimePoint, std::chrono::steady_clock::time_point>);
static_assert(std::same_as<Maybe<void>, bool> && std::same_as<Maybe<int>, std::optional<int>>);
static_assert(std::same_as<Task<>, Task<void>> && std::movable<Task<int>>);

static_assert(std::derived_from<Error, std::runtime_error>);
static_assert(std::derived_from<InputError, Error> && std::derived_from<NameTaken, Error>);
static_assert(std::derived_from<Cancelled, std::exception> && !std::derived_from<Cancelled, std::runtime_error>);

static_assert(count_up(Stream::out, Stream::err, Stream::merged));
static_assert(count_up(Reference::Kind::session, Reference::Kind::index, Reference::Kind::replicas,
                       Reference::Kind::host, Reference::Kind::hosts, Reference::Kind::port, Reference::Kind::address,
                       Reference::Kind::addresses, Reference::Kind::volume, Reference::Kind::workspace,
                       Reference::Kind::variable, Reference::Kind::restarts, Reference::Kind::ready));
static_assert(count_up(Probe::Kind::tcp, Probe::Kind::http, Probe::Kind::exec, Probe::Kind::log));
static_assert(count_up(Restart::When::never, Restart::When::on_failure, Restart::When::always,
                       Restart::When::on_signal));
static_assert(count_up(StoredValue::Kind::secret, StoredValue::Kind::config_map, StoredValue::Kind::value_from));
static_assert(count_up(Volume::Kind::scratch, Volume::Kind::memory, Volume::Kind::host_path, Volume::Kind::claim,
                       Volume::Kind::config_map, Volume::Kind::secret));
static_assert(count_up(TaskSpec::Place::coordinator, TaskSpec::Place::each, TaskSpec::Place::mpi));
static_assert(count_up(Outcome::Cause::finished, Outcome::Cause::failed, Outcome::Cause::stopped,
                       Outcome::Cause::error));
static_assert(count_up(Member::State::waiting, Member::State::starting, Member::State::running, Member::State::ready,
                       Member::State::restarting, Member::State::done, Member::State::failed, Member::State::stopped));
static_assert(count_up(Event::Type::member, Event::Type::ready, Event::Type::notice, Event::Type::ending,
                       Event::Type::end));
static_assert(count_up(Loop::Clock::real, Loop::Clock::test));

static_assert(std::constructible_from<Session, Plan, SessionOptions>);
static_assert(requires(Session& session, const Session& seen, const Text& text) {
  { session.run() } -> std::same_as<Task<Outcome>>;
  session.add(RoleSpec{});
  session.add(TaskSpec{});
  { session.remove(text) } -> std::same_as<Task<>>;
  { session.scale(text, 2) } -> std::same_as<Task<>>;
  { session.ready(text) } -> std::same_as<Task<bool>>;
  { session.deliver(text, text, text) } -> std::same_as<Task<>>;
  { seen.members() } -> std::same_as<std::vector<Member>>;
  session.stop(text);
  session.stop(text, 1);
  session.hurry();
});

TEST_CASE("the released structs of a plan keep their fields") {
  CHECK(Layout<Reference, Reference::Kind, Text, std::optional<int>, Text, int>::is(
      &Reference::kind, &Reference::target, &Reference::replica, &Reference::name, &Reference::offset));
  CHECK(Layout<Probe, Probe::Kind, Text, Text, Values, Text>::is(&Probe::kind, &Probe::port, &Probe::path,
                                                                 &Probe::command, &Probe::text));
  CHECK(Layout<Restart, Restart::When, int, Nanoseconds, bool, Text>::is(
      &Restart::when, &Restart::limit, &Restart::backoff, &Restart::group, &Restart::group_name));
  CHECK(Layout<Stop, int, Nanoseconds>::is(&Stop::signal, &Stop::grace));
  CHECK(Layout<Resources, Labels, Labels>::is(&Resources::requests, &Resources::limits));
  CHECK(Layout<StoredValue, StoredValue::Kind, Text, Text>::is(&StoredValue::kind, &StoredValue::object,
                                                               &StoredValue::key));
  CHECK(Layout<Container, Text, Text, Values, Variables, std::map<Text, StoredValue>, Value, Resources, Text,
               std::optional<Values>>::is(&Container::name, &Container::image, &Container::command, &Container::env,
                                          &Container::stored_env, &Container::workdir, &Container::resources,
                                          &Container::pull_policy, &Container::args));
  CHECK(Layout<Volume, Text, Volume::Kind, Text, Text, Text, bool, Text>::is(
      &Volume::name, &Volume::kind, &Volume::source, &Volume::path, &Volume::size, &Volume::read_only, &Volume::local));
  CHECK(Layout<Transfer, Text, Value>::is(&Transfer::local, &Transfer::remote));
  CHECK(Layout<Exposure, Text, Text, Words, Labels, Labels, bool, bool>::is(
      &Exposure::type, &Exposure::name, &Exposure::ports, &Exposure::annotations, &Exposure::labels,
      &Exposure::per_replica, &Exposure::unready));
  CHECK(Layout<PodOptions, Text, Labels, Labels, Labels, Words, Words, Text, Text, Text, std::optional<int>>::is(
      &PodOptions::prefix, &PodOptions::labels, &PodOptions::annotations, &PodOptions::node_selector,
      &PodOptions::exclude_nodes, &PodOptions::pull_secrets, &PodOptions::service_account, &PodOptions::tolerations,
      &PodOptions::overlay, &PodOptions::run_as_user));
  using RoleLayout =
      Layout<RoleSpec, Text, int, Container, Words, Ports, std::optional<Probe>, std::optional<int>, Restart, Stop,
             std::vector<Container>, std::vector<Container>, std::vector<Volume>, std::vector<Transfer>,
             std::vector<Transfer>, std::vector<Exposure>, PodOptions, Words, bool, Nanoseconds>;
  CHECK(RoleLayout::is(&RoleSpec::name, &RoleSpec::replicas, &RoleSpec::main, &RoleSpec::after, &RoleSpec::ports,
                       &RoleSpec::ready, &RoleSpec::min_ready, &RoleSpec::restart, &RoleSpec::stop, &RoleSpec::init,
                       &RoleSpec::sidecars, &RoleSpec::volumes, &RoleSpec::files, &RoleSpec::collect, &RoleSpec::expose,
                       &RoleSpec::pod, &RoleSpec::hosts, &RoleSpec::remote_shell, &RoleSpec::finish_within));
  CHECK(Layout<MpiOptions, int, bool, Text, Words>::is(&MpiOptions::slots, &MpiOptions::beside_coordinator,
                                                       &MpiOptions::mpirun, &MpiOptions::args));
  using TaskLayout = Layout<TaskSpec, Text, TaskSpec::Place, Text, Values, Variables, Value, Words, Ports,
                            std::optional<Probe>, Restart, Stop, MpiOptions, Text, std::vector<Exposure>, bool>;
  CHECK(TaskLayout::is(&TaskSpec::name, &TaskSpec::place, &TaskSpec::role, &TaskSpec::command, &TaskSpec::env,
                       &TaskSpec::workdir, &TaskSpec::after, &TaskSpec::ports, &TaskSpec::ready, &TaskSpec::restart,
                       &TaskSpec::stop, &TaskSpec::mpi, &TaskSpec::container, &TaskSpec::expose, &TaskSpec::optional));
  using PlanLayout = Layout<Plan, Text, std::vector<RoleSpec>, std::vector<TaskSpec>, Text, Labels, Labels, Labels,
                            Words, std::optional<Nanoseconds>, std::optional<int>, Text>;
  CHECK(PlanLayout::is(&Plan::name, &Plan::roles, &Plan::tasks, &Plan::until, &Plan::labels, &Plan::annotations,
                       &Plan::origins, &Plan::ready_after, &Plan::deadline, &Plan::restart_limit, &Plan::type));
}

TEST_CASE("the released structs of a session keep their fields") {
  CHECK(Layout<LogLines, std::string_view, Stream, std::chrono::system_clock::time_point, std::string_view>::is(
      &LogLines::source, &LogLines::stream, &LogLines::time, &LogLines::text));
  CHECK(Layout<Outcome, Outcome::Cause, int, Text, Text, Text, Words>::is(
      &Outcome::cause, &Outcome::status, &Outcome::source, &Outcome::reason, &Outcome::hint, &Outcome::last_lines));
  CHECK(Layout<Member, Text, Text, Member::State, Text, int, Text, Text, bool>::is(
      &Member::name, &Member::unit, &Member::state, &Member::detail, &Member::restarts, &Member::host, &Member::node,
      &Member::is_replica));
  CHECK(Layout<Event, Event::Type, Member, Endpoints, Text, Outcome>::is(
      &Event::type, &Event::member, &Event::endpoints, &Event::message, &Event::outcome));
  using Options = SessionOptions;
  using OptionsLayout = Layout<Options, bool, Text, Text, Text, bool, Duration, Duration, Duration, bool, Text, Text,
                               Text, Ports, Text, bool, std::function<void(const LogLines&)>,
                               std::function<void(const Event&)>, std::function<Task<>()>, Text>;
  CHECK(OptionsLayout::is(&Options::local, &Options::kubeconfig, &Options::context, &Options::namespace_name,
                          &Options::exec_via_kubectl, &Options::timeout, &Options::lease, &Options::keep_on_failure,
                          &Options::take_over, &Options::identity, &Options::owner_deployment, &Options::node_address,
                          &Options::preferred_ports, &Options::state_folder, &Options::save_logs, &Options::on_log,
                          &Options::on_event, &Options::log_room, &Options::inherited_anchor));
  CHECK(Layout<UseTask, std::function<void()>>::is(&UseTask::interrupt));
}

TEST_CASE("the released defaults stay") {
  CHECK(Probe{}.path == "/");
  CHECK((Restart{}.when == Restart::When::never && Restart{}.limit == 3 && Restart{}.backoff == 1s));
  CHECK((Stop{}.signal == SIGTERM && Stop{}.grace == 10s));
  CHECK(Exposure{}.type == "ClusterIP");
  CHECK(RoleSpec{}.replicas == 1);
  CHECK((MpiOptions{}.slots == 1 && MpiOptions{}.mpirun == "mpirun"));
  CHECK(TaskSpec{}.place == TaskSpec::Place::coordinator);
  CHECK(Plan{}.type == "session");
  const SessionOptions options;
  CHECK((!options.local && options.timeout == 10min && options.lease == 10min && options.save_logs));
}

TEST_CASE("the released functions of values, plans and errors work") {
  const Value host = Reference{.kind = Reference::Kind::host, .target = "store"};
  const Value value = Value::join({Value::json_string(host), Value::base64(Value::join({"a", Text("b")}))}, " ");
  CHECK(value.evaluate([](const Reference& wanted) { return wanted.target; }) == "\"store\" YWI=");
  CHECK(value.references().size() == 1);
  CHECK((Value().empty() && !value.empty()));

  const std::string_view file = "name: demo\ntasks: {t: {command: [echo]}}\n";
  CHECK(parse_plan(file, "demo.yaml").name == "demo");
  CHECK(parse_plan(file, "demo.yaml", "other").name == "other");
  CHECK_THROWS_AS(parse_plan("name: demo\n", "demo.yaml"), InputError);

  CHECK(Text(Error("a").what()) + InputError(Text("b")).what() + NameTaken("c").what() == "abc");
  CHECK(Text(Cancelled(std::make_shared<const Text>("why")).what()) == "why");
}

Task<int> after(Duration delay, int result) {
  co_await sleep_for(delay);
  co_return result;
}

Task<> use_combinators() {
  const TimePoint began = now();
  co_await sleep_until(began + 1s);
  co_await grace_period(1s);
  co_await yield();
  CHECK(now() - began == 2s);

  const std::vector<Maybe<int>> results{
      co_await race(after(2s, 0), after(1s, 1)),   co_await run_until(after(1s, 2), forever()),
      co_await with_timeout(1s, after(2s, 0)),     co_await with_deadline(now() + 2s, after(1s, 3)),
      co_await alongside(after(1s, 4), forever()), co_await shield(after(1s, 5)),
      co_await finally(after(1s, 6), yield(), 1s), co_await stoppable(after(1s, 7), forever())};
  CHECK(results == std::vector<Maybe<int>>{1, 2, std::nullopt, 3, 4, 5, 6, 7});
}

Task<> use_a_scope() {
  Latch latch;
  Notifier notifier;
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(notifier.wait());
    scope.spawn([&]() -> Task<> {
      latch.set();
      notifier.notify();
      co_await forever();
    });
    co_await notifier.until([&] { return latch.is_set(); });
    co_await latch.wait();
    scope.hurry();
    scope.cancel("the test is done");
    CHECK(scope.cancelled());
  });
}

Task<int> use_asio_and_signals() {
  boost::asio::steady_timer timer(io_context(), 0s);
  const auto [error] = co_await timer.async_wait(use_task);
  CHECK(!error);
  Signals signals{SIGUSR1, SIGUSR2};
  std::raise(SIGUSR2);
  co_return co_await signals.next();
}

TEST_CASE("the released runtime works") {
  Loop(Loop::Clock::test).run(use_combinators());
  Loop(Loop::Clock::test).run(use_a_scope());
  Loop loop;
  const int number = loop.run(use_asio_and_signals());
  CHECK(number == SIGUSR2);

  Backoff backoff(1s, 3s);
  CHECK(std::vector{backoff.next(), backoff.next(), backoff.next()} == std::vector<Duration>{1s, 2s, 3s});
  backoff.reset();
  CHECK(backoff.next() == 1s);
  CHECK(Backoff(1s, 3s, 0.5).next() <= 1500ms);
}

}  // namespace
}  // namespace released
