#pragma once

// Pods that serve one session after another. Their spec has no command and no literal variable, so the agent gives each
// program its own.

#include "backend/kubernetes/anchor_object.hpp"

namespace muster {

/// What a pod must have been made with in order to serve a role, by the words in which a difference is told.
Labels design_of(const RoleSpec& role);
/// Says what differs, as in `its image has changed`. It is empty if the pod fits.
std::string misfit(const Labels& of_pod, const Labels& wanted);
/// The request from which such a pod is made.
ReplicaRequest without_program(ReplicaRequest request);

/// The keys to idle anchors' states. This machine has those that it has left itself, and the agents have them all.
class WarmKeys {
 public:
  /// The client must outlive it.
  WarmKeys(kube::Client& client, const SessionOptions& options, const std::string& session);

  /// Whether this machine has left idle pods under the session's name. Await it before `open`.
  Task<bool> recall();
  /// Gives nothing if no key fits.
  Task<std::optional<Legacy>> open(AnchorObject anchor);
  Task<> keep(std::string key);
  Task<> forget();

 private:
  Task<std::string> ask_an_agent(AnchorObject anchor);

  kube::Client& client_;
  bool via_kubectl_;
  std::string file_;
  std::string recalled_;
};

/// Removes a pod in which no program runs, and waits until it is gone.
Task<> remove_idle_pod(kube::Client& client, kube::Meta pod);

}  // namespace muster
