#pragma once

#include "jobs/cluster/pod_access.hpp"

namespace muster::detached {

/// A detached coordinator, as a client reaches it by exec. The client must outlive it.
class RemoteCoordinator {
 public:
  RemoteCoordinator(kube::Client& client, JobPod pod, bool via_kubectl)
      : client_(client), pod_(std::move(pod)), via_kubectl_(via_kubectl) {}

  /// A coordinator of the first release does not, and can only be scaled and have its container's log read.
  [[nodiscard]] bool lets_clients_in() const;
  /// One request to its control API. A file that this delivers is sent into its pod first. A failure of the exec throws
  /// `CausedError`.
  Task<> control(http::Request request, control::ReplyHandler handle);
  Task<> scale(std::string session, std::string role, int replicas);
  /// It gives nothing if the coordinator cannot be asked.
  Task<std::optional<Inspections>> inspect(agent::Inspect wanted);
  /// Runs `work` as the guest of an agent in its pod.
  Task<> visit(std::function<Task<>(std::shared_ptr<AgentClient>)> work);

  [[nodiscard]] const JobPod& pod() const noexcept { return pod_; }

 private:
  Task<std::string> with_file_uploaded(std::string body);

  kube::Client& client_;
  JobPod pod_;
  bool via_kubectl_;
};

}  // namespace muster::detached
