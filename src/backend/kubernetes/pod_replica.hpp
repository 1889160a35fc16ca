#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/kubernetes/pod_agents.hpp"
#include "kube/diagnosis.hpp"

namespace muster {

/// A replica as a pod.
class PodReplica : public Replica {
 public:
  PodReplica(PodSet& pods, ReplicaRequest request);

  Task<> live() override;
  void admit(ReplicaRequest request) override;
  Task<> halt() override;
  void release() override;
  [[nodiscard]] bool can_stay() const override;
  void rest() override;
  Task<agent::Inspection> inspect(agent::Inspect wanted) override;
  Task<Exit> run(Command command, ProcessIo io) override;
  std::shared_ptr<AgentClient> agent() override { return agents_.in(main_); }
  std::shared_ptr<AgentClient> keeper() override { return agents_.in(shape().has_keeper ? keeper_container : main_); }
  Launcher& container(const std::string& name) override;
  Task<bool> listens_on(int port) override;
  Task<std::unique_ptr<ByteStream>> connect(int port) override;

  // The session's watches call these.
  void pod_changed(kube::Pod pod);
  void pod_removed(const std::string& uid);
  void pods_listed();
  void hear(const kube::ObjectEvent& event);
  void let_go() { agents_.lose_all(); }

  [[nodiscard]] const std::string& role() const noexcept { return request_.role.name; }
  [[nodiscard]] int index() const noexcept { return request_.index; }
  [[nodiscard]] const std::string& node_address() const noexcept { return pod_.node_ip; }
  /// It has a pod, which muster is not removing.
  [[nodiscard]] bool keeps_its_pod() const noexcept { return !uid_.empty() && !stopping_; }
  /// It is empty until the pod has been created.
  [[nodiscard]] const std::string& uid() const noexcept { return uid_; }

 private:
  struct Log {
    std::unique_ptr<kube::LogFollower> follower;
    ProcessIo io;
    bool done = false;
  };

  // pod_replica.cpp: the pod, from its creation to its end.
  Task<> attend();
  Task<> create();
  /// Returns true if nothing is to be created: an earlier coordinator's pod has been taken over, or is missed.
  Task<bool> inherit();
  /// Returns true if nothing is to be created, as when an idle pod has been taken over. One that does not fit is
  /// removed.
  Task<bool> reuse();
  void take_up(const Json& object);
  /// Says what the cluster has made of a new pod. Throws `Error` if it is outside the queue that it must be in.
  void check_as_stored();
  void begin_log(const std::string& container);
  Task<> track(Scope& logs);
  Task<> follow_log(std::string container);
  Task<> keep_to_own_pod();
  Task<> mark_unreported_start();
  Task<> look_for_probe_kill();
  Task<> await_remedy();
  void update(Scope& logs);
  void tell_gang();
  void tell_of_node();
  void count_as_unready(bool unready);
  [[nodiscard]] kube::ContainerRef reference_to(const std::string& name) const;
  [[nodiscard]] std::string path() const;

  // pod_removal.cpp: removing it.
  Task<> remove();
  Task<> delete_pod(std::uint64_t published);
  Task<> ask_by_deleting();
  Task<> release_from_queue();
  Task<> kill_everything();
  Task<> run_out_of_patience();

  // pod_program.cpp: what goes through its agents.
  Task<> conduct();
  Task<> await_turn();
  Task<> end_hold();
  Task<> write_hosts(std::shared_ptr<AgentClient> agent);
  Task<> run_programs();
  Task<> run_program();
  Task<> dismiss(std::shared_ptr<AgentClient> agent, Duration riders_patience);
  /// What the agent has to change in the command and the variables that the pod was made with.
  [[nodiscard]] Command changes_to_spec() const;
  [[nodiscard]] Exit exit_from(const agent::Ending& ending, const std::string& program) const;
  /// Whether the pod's exit says only that the agent's file could not start.
  [[nodiscard]] bool agent_could_not_start() const;
  [[nodiscard]] bool agent_was_killed() const;
  /// Gives a verdict that the pod's status does not show yet.
  void conclude(Exit exit, std::string culprit = "");
  [[nodiscard]] const PodShape& shape() const noexcept { return agents_.shape; }
  /// Whether the agent starts the main program and sends its lines.
  [[nodiscard]] bool is_conducted() const noexcept { return shape().is_wrapped && !is_mute_; }

  PodSet& pods_;
  ReplicaRequest request_;
  std::string name_;
  std::string main_;
  PodAgents agents_;
  /// The main program as the pod's spec has it.
  Command in_spec_;
  Cause agent_trouble_;
  /// It is null unless the pod is admitted together with others.
  std::shared_ptr<Group> group_;

  std::string uid_;
  /// The latest state of a pod with this name. The watch may report it before the create request is answered.
  kube::Pod pod_;
  std::set<std::string> removed_uids_;
  bool relisted_ = false;
  kube::Clues clues_;
  kube::PodState state_;
  /// The first state in which the pod had ended. `status` gets its exit once the log has been read to its end.
  std::optional<kube::PodState> verdict_;
  /// That verdict is only its program's end, and says nothing against the pod.
  bool only_program_has_ended_ = false;
  std::map<std::string, Log> logs_;
  /// How many pieces of the log were handed on, and how many were taken. While the two differ, a slow reader is holding
  /// this replica up.
  std::size_t deliveries_begun_ = 0;
  std::size_t deliveries_ended_ = 0;

  Latch creation_settled_;
  Latch admitted_;
  bool is_released_ = !awaits_release(request_.role);
  /// Its program is to start, or to stop.
  bool is_due_ = true;
  bool must_stop_ = false;
  bool is_inherited_ = false;
  bool is_resting_ = false;
  /// No program has started since it was idle, so its end is nothing that the session has caused.
  bool has_been_idle_ = false;
  /// It is unset where an earlier coordinator may have written others.
  std::optional<Labels> written_hosts_;
  /// It is idle, and exec is refused, so its agent is left alone.
  bool is_mute_ = false;
  /// The agent has been asked to run the program, and has not yet sent its end.
  bool program_runs_ = false;
  bool program_has_started_ = false;
  /// What looms has done so for too long.
  bool is_past_remedy_ = false;
  bool was_node_silent_ = false;
  bool counted_unready_ = false;
  bool stopping_ = false;
  bool gone_ = false;
  bool marked_ = false;
  bool name_reused_ = false;
  Notifier news_;
};

}  // namespace muster
