#include "backend/local/local_backend.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "backend/capacity.hpp"
#include "backend/local/gpus.hpp"
#include "backend/local/local_replica.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "plan/validate.hpp"
#include "runtime/socket.hpp"
#include "runtime/worker.hpp"
#include "store/runs.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Each look reads all of /proc.
constexpr Duration memory_interval = 2s;

class LocalBackend : public Backend {
 public:
  LocalBackend(const Plan& plan, const SessionOptions& options, BackendListener listener)
      : session_(plan.name),
        state_folder_(options.state_folder),
        folder_(work_folder(options.state_folder, session_)),
        listener_(std::move(listener)),
        preferred_(options.preferred_ports),
        wants_gpus_(gpus_of(plan) > 0) {
    for (const RoleSpec& role : plan.roles) {
      for (int index = 0; index < role.replicas; ++index) planned_.insert(replica_name(role.name, index));
    }
  }

  [[nodiscard]] Traits traits() const override { return {.shares_one_machine = true}; }
  [[nodiscard]] Place place() const override { return {"local"}; }

  void check_descriptors(const Plan& plan) const override {
    // Each process takes two pipes, and its guard's socket and pidfd.
    require_descriptors(4 * programs_of(plan));
  }

  void check(const Plan& plan) const override {
    for (const RoleSpec& role : plan.roles) {
      const std::string key = "roles." + role.name;
      for (const Volume& volume : role.volumes) {
        if (is_scratch(volume) || !volume.local.empty() || volume.kind == Volume::Kind::host_path) continue;
        refuse(plan, key + ".volumes." + volume.name,
               "with --local, this volume needs `local`: a folder that stands in for it");
      }
      if (role.main.args) check_helper(plan, key, role.main);
      if (role.remote_shell) refuse(plan, key + ".remote_shell", "with --local there are no other hosts");
      check_stored_env(plan, key, role.main);
      for (const Container& step : role.init) check_helper(plan, key + ".init." + step.name, step);
      for (const Container& sidecar : role.sidecars) check_helper(plan, key + ".sidecars." + sidecar.name, sidecar);
    }
  }

  Task<> claim() override {
    if (wants_gpus_) co_await gpus_.look();
    bool took_idle = false;
    // It is shielded, so it may refer to this.
    lock_ = co_await shield(run_blocking([this, &took_idle] {
      std::ignore = find_idle_work(state_folder_);
      Fd lock = lock_folder(folder_);
      if (!lock) return lock;
      took_idle = take_idle(folder_) && takes_idle_;
      // Anything else in this folder is not needed any more, or was left by a coordinator that was killed.
      for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
        const bool stays = took_idle && planned_.contains(entry.path().filename());
        stays ? void(untouched_.insert(entry.path().filename())) : remove_tree(entry.path());
      }
      return lock;
    }));
    shared_.are_warm = shared_.are_warm || took_idle;
    if (!lock_) {
      throw NameTaken(
          fmt::format("the name \"{0}\" is in use by a session that is already running on this machine; choose "
                      "another with --name, or end it with `muster delete --local {0}`",
                      session_));
    }
  }

  void use_warm_replicas(bool stay) override {
    takes_idle_ = true;
    shared_.are_warm = stay;
  }

  [[nodiscard]] std::size_t untouched_replicas() const override { return untouched_.size(); }

  bool leave_idle(Duration time) override {
    idle_time_ = time;
    shared_.leave_folders = true;
    return true;
  }

  Task<> maintain() override { return alongside(shared_.agent.keep(), measure_memory()); }

  Task<> release() override {
    if (lock_ && shared_.leave_folders) {
      co_await run_blocking([folder = folder_, until = std::chrono::system_clock::now() + idle_time_,
                             summary = to_json(listener_.summary())] { mark_idle(folder, until, summary); });
    } else if (lock_) {
      co_await run_blocking([folder = folder_] { remove_tree(folder); });
    }
    lock_.close();
  }

  Task<> add_service(ServicePlan) override { co_return; }
  Task<> remove_service(std::string) override { co_return; }
  Task<Endpoints> exposed(ServicePlan) override { co_return Endpoints{}; }
  void summary_changed() override {}

  [[nodiscard]] bool can_hold(const RoleSpec&) const override { return false; }

  std::shared_ptr<Replica> make_replica(ReplicaRequest request) override {
    std::string folder = folder_of(request.role, request.index);
    untouched_.erase(replica_name(request.role.name, request.index));
    Environment gpus = gpus_for(request);
    const auto replica =
        std::make_shared<LocalReplica>(std::move(request), std::move(folder), std::move(gpus), shared_);
    replicas_.push_back(replica);
    return replica;
  }

  [[nodiscard]] std::string stable_host(const RoleSpec&, int) const override { return loopback; }
  [[nodiscard]] std::string coordinator_host() const override { return loopback; }

  int port(const std::string& key, int) override {
    int& number = ports_[key];
    for (int tries = 0; number == 0; ++tries) {
      if (tries == 1000) throw Error("this machine has no free port left");
      if (const int candidate = free_port(std::exchange(preferred_[key], 0)); taken_.insert(candidate).second)
        number = candidate;
    }
    return number;
  }

  [[nodiscard]] std::string variable(const std::string& name) const override { return environment_value(name); }
  [[nodiscard]] std::string workspace(const RoleSpec& role, int index) const override {
    return folder_of(role, index) + "/workspace";
  }

  [[nodiscard]] std::string volume_path(const RoleSpec& role, int index, const Volume& volume) const override {
    if (is_scratch(volume)) return folder_of(role, index) + "/volumes/" + volume.name;
    return volume.local.empty() ? volume.source : fs::absolute(volume.local).string();
  }

  [[nodiscard]] std::vector<Described> describe(
      const Plan& plan, const std::function<Evaluator(const RoleSpec&, int)>& evaluator) const override {
    std::vector<Described> all;
    for (const RoleSpec& role : plan.roles) {
      const auto make = [&role, evaluator](int index) -> JsonObject {
        const Command command = command_of({role, index, evaluator(role, index)}, role.main);
        return {{"replica", replica_name(role.name, index)},
                {"command", json_array(command.argv)},
                {"env", json_object(command.env)}};
      };
      all.push_back({make, role.replicas});
    }
    return all;
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> objects(const Plan&) const override { return {}; }

 private:
  Environment gpus_for(const ReplicaRequest& request) {
    const std::int64_t wanted = count_gpus(request.role.main.resources.limits);
    if (wanted == 0 || !wants_gpus_ || request.role.main.env.contains(visible_gpus_variable)) return {};
    const std::optional<std::string> devices = gpus_.assign(replica_name(request.role.name, request.index), wanted);
    if ((!devices || gpus_.are_shared()) && !std::exchange(has_told_of_gpus_, true)) {
      listener_.notice(
          devices ? fmt::format("muster sees only {} on this machine, which is too few, so the replicas share them",
                                counted(static_cast<std::int64_t>(gpus_.size()), "GPU"))
                  : "muster sees no GPU on this machine, so the replicas get none");
    }
    return devices ? Environment{{visible_gpus_variable, *devices}} : Environment();
  }

  Task<> measure_memory() {
    while (true) {
      co_await sleep_for(memory_interval);
      std::erase_if(replicas_, std::mem_fn(&std::weak_ptr<LocalReplica>::expired));
      agent::Guards guards;
      for (const std::weak_ptr<LocalReplica>& each : replicas_) guards.merge(each.lock()->guards());
      if (guards.empty()) continue;
      std::map<pid_t, std::uint64_t> by_guard;
      for (const agent::Process& process :
           co_await run_blocking([guards] { return agent::find_processes(guards, false); }))
        by_guard[process.guard] += process.memory;
      for (const std::weak_ptr<LocalReplica>& each : replicas_) {
        if (const std::shared_ptr<LocalReplica> replica = each.lock()) replica->note_memory(by_guard);
      }
    }
  }

  static void check_helper(const Plan& plan, const std::string& key, const Container& container) {
    if (container.command.empty())
      refuse(plan, key + ".command", "with --local there is no image to supply the command");
    check_stored_env(plan, key, container);
  }

  static void check_stored_env(const Plan& plan, const std::string& key, const Container& container) {
    for (const auto& [name, source] : container.stored_env) {
      if (!environment_value(name).empty()) continue;
      refuse(plan, fmt::format("{}.env.{}", key, name),
             "with --local, this comes from muster's own environment, where it is not set");
    }
  }

  [[nodiscard]] std::string folder_of(const RoleSpec& role, int index) const {
    return folder_ + "/" + replica_name(role.name, index);
  }

  std::string session_;
  std::string state_folder_;
  std::string folder_;
  BackendListener listener_;
  Ports preferred_;
  /// The names of the replicas of its first plan.
  std::set<std::string> planned_;
  std::set<std::string> untouched_;
  bool takes_idle_ = false;
  Duration idle_time_{};
  bool wants_gpus_;
  bool has_told_of_gpus_ = false;
  Gpus gpus_;
  Fd lock_;
  LocalReplica::Shared shared_;
  std::vector<std::weak_ptr<LocalReplica>> replicas_;
  std::map<std::string, int> ports_;
  std::set<int> taken_;
};

}  // namespace

std::unique_ptr<Backend> make_local_backend(const Plan& plan, const SessionOptions& options, BackendListener listener) {
  return std::make_unique<LocalBackend>(plan, options, std::move(listener));
}

}  // namespace muster
