#include "backend/local/local_replica.hpp"

#include <filesystem>

#include "process/conversation.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/socket.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

/// It blocks.
void make_folders(const std::string& folder, const std::vector<Volume>& volumes) {
  make_private_folder(folder + "/workspace");
  for (const Volume& volume : volumes) {
    if (!is_scratch(volume)) continue;
    const fs::path own = fs::path(folder) / "volumes" / volume.name;
    make_private_folder(own);
    for (const auto& [path, content] : volume.files) {
      make_private_folder((own / path).parent_path());
      replace_file(own / path, content);
      fs::permissions(own / path, static_cast<fs::perms>(volume.mode | 0400));
    }
  }
}

}  // namespace

using namespace std::chrono_literals;

bool is_scratch(const Volume& volume) {
  return volume.local.empty() && (volume.kind == Volume::Kind::scratch || volume.kind == Volume::Kind::memory);
}

std::shared_ptr<AgentClient> SharedAgent::get() {
  if (!client_ || client_->loss()) client_ = std::make_shared<AgentClient>();
  wanted_.notify();
  return client_;
}

Task<> SharedAgent::keep() {
  while (true) {
    co_await wanted_.until([this] { return client_ && !client_->loss(); });
    const std::shared_ptr<AgentClient> client = client_;
    co_await attend_once(*client, local_agent({}, ""));
  }
}

LocalReplica::LocalReplica(ReplicaRequest request, std::string folder, Environment own, Shared& shared)
    : request_(std::move(request)),
      folder_(std::move(folder)),
      own_(std::move(own)),
      shared_(shared),
      main_(main_of(request_)) {
  status = {
      .host = loopback, .is_followed = true, .is_warm = shared.are_warm, .env = main_.env, .workdir = main_.workdir};
  launcher_.python_hook = request_.python_hook;
}

Command LocalReplica::main_of(const ReplicaRequest& request) const {
  Command command = command_of(request, request.role.main);
  command.env.insert(own_.begin(), own_.end());
  return command;
}

Task<> LocalReplica::live() {
  // Those who had it as their host may hold it for longer than its run lasts.
  const AtExit forget_run([this] { measured_ = {}; });
  const auto remove = [this]() -> Task<> {
    if (!shared_.leave_folders) co_await run_blocking([folder = folder_] { remove_tree(folder); });
  };
  co_await finally(run_containers(), remove(), 5min);
}

void LocalReplica::release() {
  is_released_ = true;
  changed.notify();
}

void LocalReplica::rest() {
  request_.forget_session();
  measured_ = {};
  is_released_ = !awaits_release(request_.role);
}

void LocalReplica::admit(ReplicaRequest request) {
  // The sidecars refer to the role, which stays as it is.
  main_ = main_of(request);
  request_.evaluate = std::move(request.evaluate);
  request_.io = std::move(request.io);
  launcher_.python_hook = request.python_hook;
  status.env = main_.env;
  status.exit.reset();
  status.ready = false;
  is_due_ = true;
  changed.notify();
}

Task<> LocalReplica::halt() {
  is_due_ = false;
  ++halts_;
  changed.notify();
  co_await changed.until([this] { return !program_runs_; });
  co_await launcher_.changed.until([this] { return launcher_.guards().empty(); });
}

Task<bool> LocalReplica::listens_on(int port) {
  try {
    co_await connect(port);
  } catch (const Error&) {
    co_return false;
  }
  co_return true;
}

Task<std::unique_ptr<ByteStream>> LocalReplica::connect(int port) {
  co_return std::make_unique<AsyncFd>(co_await connect_tcp("localhost", port));
}

void LocalReplica::note_memory(const std::map<pid_t, std::uint64_t>& by_guard) {
  std::uint64_t sum = 0;
  for (const auto& [guard, name] : launcher_.guards()) sum += by_guard.contains(guard) ? by_guard.at(guard) : 0;
  if (measured_) measured_(sum);
}

Task<> LocalReplica::run_containers() {
  const RoleSpec& role = request_.role;
  co_await shield(run_blocking([folder = folder_, volumes = role.volumes] { make_folders(folder, volumes); }));
  for (const Container& step : role.init) {
    status.waiting = {Code::init_step, step.name};
    changed.notify();
    co_await run_helper(step);
    if (status.exit) co_await forever();
  }
  status.waiting = {};
  status.open = status.can_restart = true;
  changed.notify();
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const Container& sidecar : role.sidecars) scope.spawn(run_helper(sidecar));
    while (true) {
      co_await changed.until([this] { return is_released_ && std::exchange(is_due_, false); });
      program_runs_ = true;
      co_await run_until(run_program(), changed.until([this, before = halts_] { return halts_ != before; }));
      program_runs_ = false;
      changed.notify();
    }
  });
}

Task<> LocalReplica::run_helper(const Container& container) {
  LocalLauncher here;
  const Exit exit = co_await here.run(command_of(request_, container), {request_.io(container.name).output});
  if (exit.ok()) co_return;
  status.can_restart = false;
  conclude(exit, container.name);
}

Task<> LocalReplica::run_program() {
  const std::string name = main_container_name(request_.role);
  ProcessIo io = request_.io(name);
  measured_ = io.measured;
  io.started = [this] {
    status.ready = true;
    changed.notify();
  };
  if (main_.argv.empty()) co_return io.started();
  conclude(co_await launcher_.run(main_, std::move(io)), name);
}

void LocalReplica::conclude(Exit exit, std::string culprit) {
  if (!status.exit) {
    status.exit = std::move(exit);
    status.culprit = std::move(culprit);
  }
  changed.notify();
}

}  // namespace muster
