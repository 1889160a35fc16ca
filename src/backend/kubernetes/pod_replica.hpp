#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/kubernetes/pod_set.hpp"
#include "kube/diagnosis.hpp"
#include "kube/pod_launcher.hpp"

namespace muster {

/// A replica as a pod.
class PodReplica : public Replica {
 public:
  PodReplica(PodSet& pods, ReplicaRequest request);

  Task<> live() override;
  Task<> release() override;
  Task<Exit> run(Command command, ProcessIo io) override;
  Launcher& keeper() override { return container(keeper_container); }
  Launcher& container(const std::string& name) override;
  Task<bool> listens_on(int port) override;
  Task<std::unique_ptr<ByteStream>> connect(int port) override;

  // The session's watches call these.
  void pod_changed(kube::Pod pod);
  void pod_removed(const std::string& uid);
  void pods_listed();
  void hear(const kube::ObjectEvent& event);

  [[nodiscard]] const std::string& role() const noexcept { return request_.role.name; }
  [[nodiscard]] int index() const noexcept { return request_.index; }
  [[nodiscard]] const std::string& node_address() const noexcept { return pod_.node_ip; }
  /// It is empty until the pod has been created.
  [[nodiscard]] const std::string& uid() const noexcept { return uid_; }

 private:
  struct Log {
    std::unique_ptr<kube::LogFollower> follower;
    bool done = false;
  };

  Task<> attend();
  Task<> create();
  Task<> track(Scope& logs);
  Task<> follow_log(std::string container);
  Task<> keep_to_own_pod();
  Task<> mark_unreported_start();
  Task<> look_for_probe_kill();
  void update(Scope& logs);
  void count_as_unready(bool unready);
  Task<> remove();
  Task<> delete_pod(std::uint64_t published);
  Task<> ask_by_deleting();
  Task<> kill_everything();
  Task<> end_lingering_once_stored(kube::LogFollower& log);
  Task<> run_out_of_patience();
  [[nodiscard]] kube::ContainerRef reference_to(const std::string& name) const;
  [[nodiscard]] std::string path() const;

  PodSet& pods_;
  ReplicaRequest request_;
  std::string name_;
  kube::PodLauncher main_;
  std::map<std::string, kube::PodLauncher> others_;

  std::string uid_;
  /// The latest state of a pod with this name. The watch may report it before the create request is answered.
  kube::Pod pod_;
  std::set<std::string> removed_uids_;
  bool relisted_ = false;
  kube::Clues clues_;
  kube::PodState state_;
  /// The first state in which the pod had ended. `status` gets its exit once the log has been read to its end.
  std::optional<kube::PodState> verdict_;
  std::map<std::string, Log> logs_;
  /// How many pieces of the log were handed on, and how many were taken. While the two differ, a slow reader is holding
  /// this replica up.
  std::size_t deliveries_begun_ = 0;
  std::size_t deliveries_ended_ = 0;

  Latch creation_settled_;
  bool lingers_ = false;
  bool counted_unready_ = false;
  bool stopping_ = false;
  bool gone_ = false;
  bool marked_ = false;
  bool name_reused_ = false;
  Notifier news_;
};

}  // namespace muster
