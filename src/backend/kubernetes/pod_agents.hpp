#pragma once

#include <vector>

#include "backend/kubernetes/pod_set.hpp"
#include "kube/pod.hpp"

namespace muster {

/// The agents of one pod. Each is connected from when it is first asked for until its container ends.
class PodAgents {
 public:
  /// `trouble` hears why an agent has not been reached yet.
  PodAgents(PodSet& pods, std::string pod, std::string main, std::function<void(Cause)> trouble)
      : pods_(pods), pod_name_(std::move(pod)), main_(std::move(main)), trouble_(std::move(trouble)) {}

  /// Makes the connections, until it is cancelled. Every agent is lost then.
  Task<> keep();
  /// In a container whose command is not the agent, one is started beside the program.
  std::shared_ptr<AgentClient> in(const std::string& container);
  /// It is null if nobody has asked for that one.
  [[nodiscard]] std::shared_ptr<AgentClient> find(const std::string& container) const;
  /// Takes the pod's latest state. `loss` says why the pod as a whole is out of reach for good, if it is.
  void observe(const kube::Pod& pod, std::string loss);

  /// From now on every agent is lost.
  void lose_all();

  /// These two are set when the pod is made.
  AgentSetup setup;
  PodShape shape;

 private:
  struct Entry {
    std::string container;
    std::shared_ptr<AgentClient> agent;
  };

  Task<> serve(Entry entry);
  [[nodiscard]] AgentAddress address_of(const std::string& container) const;

  PodSet& pods_;
  std::string pod_name_;
  std::string main_;
  std::function<void(Cause)> trouble_;
  /// The latest for a container comes last. Earlier ones stay, since their users may still refer to them.
  std::vector<Entry> entries_;
  std::string address_;
  std::set<std::string> running_;
  std::set<std::string> ended_;
  std::string loss_;
  Notifier changed_;
};

}  // namespace muster
