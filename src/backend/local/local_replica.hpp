#pragma once

#include "backend/backend.hpp"
#include "process/local_launcher.hpp"

namespace muster {

constexpr const char* loopback = "127.0.0.1";

/// Whether the volume is a folder of the replica's own.
bool is_scratch(const Volume& volume);

/// One agent serves all replicas, since they share this machine. It is started when it is first needed.
class SharedAgent {
 public:
  std::shared_ptr<AgentClient> get();
  Task<> keep();

 private:
  std::shared_ptr<AgentClient> client_;
  Notifier wanted_;
};

/// A replica as a group of processes on this machine.
class LocalReplica : public Replica {
 public:
  /// What a session's replicas share. It outlives them.
  struct Shared {
    SharedAgent agent;
    /// As `ReplicaStatus::is_warm`.
    bool are_warm = false;
    bool leave_folders = false;
  };

  /// `folder` holds the workspace and the scratch volumes. Each of its programs gets the variables `own`.
  LocalReplica(ReplicaRequest request, std::string folder, Environment own, Shared& shared);

  Task<> live() override;
  void admit(ReplicaRequest request) override;
  Task<> halt() override;
  void release() override;
  [[nodiscard]] bool can_stay() const override {
    return status.can_restart || (request_.role.init.empty() && !status.open);
  }
  void rest() override;
  Task<Exit> run(Command command, ProcessIo io) override { return launcher_.run(std::move(command), std::move(io)); }
  Task<agent::Inspection> inspect(agent::Inspect wanted) override { return launcher_.inspect(wanted); }
  std::shared_ptr<AgentClient> agent() override { return shared_.agent.get(); }
  std::shared_ptr<AgentClient> keeper() override { return shared_.agent.get(); }
  Launcher& container(const std::string&) override { return launcher_; }
  Task<bool> listens_on(int port) override;
  Task<std::unique_ptr<ByteStream>> connect(int port) override;

  [[nodiscard]] agent::Guards guards() const { return launcher_.guards(); }
  /// Takes the memory that lies below each guard of this machine.
  void note_memory(const std::map<pid_t, std::uint64_t>& by_guard);

 private:
  [[nodiscard]] Command main_of(const ReplicaRequest& request) const;
  Task<> run_containers();
  Task<> run_helper(const Container& container);
  Task<> run_program();
  void conclude(Exit exit, std::string culprit);

  ReplicaRequest request_;
  std::string folder_;
  Environment own_;
  Shared& shared_;
  Command main_;
  LocalLauncher launcher_{main_.env, main_.workdir};
  std::function<void(std::uint64_t)> measured_;
  bool is_released_ = !awaits_release(request_.role);
  /// Its program is to run, and whether it does.
  bool is_due_ = true;
  bool program_runs_ = false;
  std::int64_t halts_ = 0;
};

}  // namespace muster
