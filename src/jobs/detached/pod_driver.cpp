#include "jobs/detached/pod_driver.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "agent/protocol/handshake.hpp"
#include "jobs/detached/coordinator_pod.hpp"
#include "jobs/detached/layout.hpp"
#include "process/agent_files.hpp"
#include "runtime/socket.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"

namespace muster::detached {
namespace {
using namespace std::chrono_literals;
namespace fs = std::filesystem;
using State = KeptResults::State;

/// How long those who are reading the log may hold up the end.
constexpr Duration reader_patience = 30s;

fs::path kept_in(const Keeping& keeping) {
  return keeping.is_stored() ? fs::path(claim_folder) / keeping.store.path : kept_folder;
}

}  // namespace

std::vector<std::string> PodDriver::furnish_pod(const Order& order) {
  const fs::path results = kept_in(order.keeping) / kept_results;
  std::error_code problem;
  fs::create_directories(results, problem);
  if (problem) {
    throw Error(fmt::format("the user {} cannot write to {}: {}", ::geteuid(),
                            order.keeping.is_stored() ? "the claim " + order.keeping.store.claim : results.string(),
                            problem.message()));
  }
  make_private_folder(state_folder);
  write_own_agent(agent_file);
  std::set<std::string> folders;
  for (const RoleSpec& each : order.plan.roles) {
    for (const Transfer& result : each.collect) folders.insert(result.local);
  }
  return {folders.begin(), folders.end()};
}

PodDriver::PodDriver(kube::Client& client, const Order& order, std::vector<std::string> folders, bool has_kit,
                     kube::Notice notice)
    : RecordingDriver(client, order.record, std::move(notice), order.options.inherited_anchor),
      client_(client),
      keeping_(order.keeping),
      kit_key_(kit_key_of(order)),
      saves_logs_(order.options.save_logs),
      has_kit_(has_kit),
      results_{.folders = std::move(folders), .store = keeping_.store} {}

void PodDriver::before_run(Coordinator& coordinator, control::Server& control) {
  RecordingDriver::before_run(coordinator, control);
  coordinator_ = &coordinator;
  control_ = &control;
  coordinator.results_folder = kept_in(keeping_) / kept_results;
  coordinator.journal().keep_events(kept_in(keeping_) / kept_log);
}

Task<> PodDriver::run(Coordinator& coordinator) {
  return alongside(leave_when_terminated(coordinator), serve(coordinator));
}

Task<> PodDriver::serve(Coordinator& coordinator) {
  const RunFolder folder = co_await coordinator.opened();
  co_await run_blocking([socket = folder.socket()] {
    ::unlink(control_socket);  // A predecessor in this pod may have left it.
    std::ignore = ::symlink(socket.c_str(), control_socket);
  });
  if (has_kit_) co_await coordinator.keep_spares(kit_folder, spare_folder, agent::public_key_of(kit_key_));
}

/// Once the session is ending, its replicas may go before a successor could fetch the kit from them.
bool PodDriver::interrupted(int status) {
  const bool may_leave = status == 128 + SIGTERM && !coordinator_->outcome();
  may_leave ? terminated_.set() : interrupted_.set();
  return may_leave;
}

/// A pod that is evicted leaves the session to its replacement, if it is to get one.
Task<> PodDriver::leave_when_terminated(Coordinator& coordinator) {
  co_await terminated_.wait();
  bool is_replaced = true;
  try {
    const std::string own = kube::pods(client_.namespace_name()).path(host_name());
    if (const std::optional<Json> pod = co_await with_timeout(1s, client_.look(own)); pod && !pod->is_null())
      is_replaced = is_replaceable(kube::meta_of(*pod));
  } catch (const Error& error) {
    trace(fmt::format("the coordinator cannot see its own pod: {}", error.what()));
  }
  if (!is_replaced || coordinator.dismissed.is_set()) {
    interrupted_.set();
    coordinator.stop("stopped by SIGTERM", 128 + SIGTERM);
    co_await forever();
  }
  co_await with_timeout(1s, coordinator.journal().catch_up());
  // Any teardown would stop the session's programs.
  ::_exit(128 + SIGTERM);
}

Task<std::optional<JsonObject>> PodDriver::route(Coordinator& coordinator, const http::Request& request) {
  if (request.method != "POST" || request.target != fetched_route)
    co_return co_await RecordingDriver::route(coordinator, request);
  if (!is_lingering_) throw InputError("no results are waiting");
  fetched_.set();
  co_await has_lingered_.wait();
  co_return JsonObject{};
}

/// A network file system may say only when it is synced that it is full.
Task<> PodDriver::check_log(Coordinator& coordinator) {
  if (!saves_logs_) co_return;
  co_await coordinator.journal().flush();
  std::string defect = coordinator.journal().defect();
  if (defect.empty() && keeping_.is_stored()) {
    defect = co_await run_blocking([path = kept_in(keeping_) / kept_log] {
      const Fd log(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
      return log && ::fsync(log.get()) == 0 ? "" : errno_text(errno);
    });
  }
  if (!defect.empty()) coordinator.add_problem({.code = Code::log_lost, .message = defect});
}

Task<> PodDriver::before_release(Coordinator& coordinator) {
  // The pod that held the results is gone. Its record tells readers so, and has the lines that this one lacks.
  if (keeping_.keeps() && !keeping_.is_stored() && saves_logs_ && co_await is_recorded_without_log(coordinator)) {
    results_.state = State::lost;
    co_return coordinator.show_results(results_);
  }
  if (keeping_.keeps() && coordinator.has_opened() && !coordinator.dismissed.is_set()) {
    co_await check_log(coordinator);
    if (keeping_.is_stored()) {
      results_.state = State::stored;
    } else if (interrupted_.is_set()) {
      results_.state = State::lost;
      coordinator.add_problem(
          {Code::results_lost, coordinator.plan().name, "", "the pod that was to hold them is going"});
    } else {
      results_.until = std::chrono::system_clock::now() + keeping_.time;
      is_lingering_ = true;
    }
    coordinator.show_results(results_);
  }
  co_await RecordingDriver::before_release(coordinator);
  // Whoever hears of the end may fetch at once.
  if (is_lingering_) co_await coordinator.empty_out();
  co_await coordinator.announce_end();
  if (is_lingering_) co_await linger(coordinator);
  const auto patience = [this]() -> Task<> {
    if (co_await with_timeout(reader_patience, interrupted_.wait())) co_await sleep_for(2s);
  };
  co_await race(control_->drain(), patience());
}

/// A record that still says that results are waiting, when no pod has them, tells its readers that they are lost. So it
/// is written again only for the two good ends.
Task<> PodDriver::linger(Coordinator& coordinator) {
  const bool is_early = co_await with_timeout(
      keeping_.time, race(fetched_.wait(), race(interrupted_.wait(), coordinator.dismissed.wait())));
  is_lingering_ = false;
  if (fetched_.is_set() || !is_early) {
    results_.state = is_early ? State::fetched : State::expired;
    coordinator.show_results(results_);
    co_await RecordingDriver::before_release(coordinator);
  }
  has_lingered_.set();
}

}  // namespace muster::detached
