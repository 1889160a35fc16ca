#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/kubernetes/agent_supply.hpp"
#include "backend/kubernetes/anchor.hpp"
#include "backend/kubernetes/gang.hpp"
#include "backend/kubernetes/routes.hpp"

namespace muster {

class PodReplica;

/// What the pods of one session share, and the watches that tell them what happens. It outlives them.
class PodSet {
 public:
  PodSet(kube::Client& cluster, Ownership& ownership, Anchor& hold, BackendListener session,
         const SessionOptions& settings)
      : client(cluster), owner(ownership), anchor(hold), listener(std::move(session)), options(settings) {}

  /// Creates one of the session's objects. If an earlier coordinator has made the object, it gives that one.
  Task<Json> create(kube::Collection collection, JsonObject manifest);
  /// Gives a notice, unless one about this topic has been given.
  void tell_once(const std::string& topic, const std::string& text);
  /// Keeps the replicas informed, until it is cancelled.
  Task<> watch();
  /// Sets `out_of_touch`, and sees to it that nothing more reaches an agent, not even what is decided in this moment.
  void let_go();

  kube::Client& client;
  Ownership& owner;
  Anchor& anchor;
  BackendListener listener;
  const SessionOptions& options;
  Gang gang{*this};
  AgentSupply supply{*this};
  Routes routes{client, anchor.legacy().agents_key, listener.notice};
  /// The lease has run out, or the session is another coordinator's. No agent is spoken to any more.
  Latch out_of_touch;
  /// The watch has listed the pods, so it will tell of each change from now on.
  Latch is_watching;

  /// New pods are made so that they can serve later sessions.
  bool makes_warm_pods = false;
  /// A cancelled replica leaves its pod as it is.
  bool leaves_pods = false;
  /// The pods that an earlier session has left idle, and that no replica has looked at yet.
  std::set<std::string> idle_pods;

  /// Live replicas by pod name, for the watches to report to.
  std::map<std::string, PodReplica*> replicas;
  /// How many of those replicas are not ready yet.
  int unready = 0;
  Notifier changed;
  /// This account may now neither list the pods nor ask for one.
  bool unseen = false;
  Notifier unseen_changed;
  Semaphore creations{16};
  /// The names of the pods that were deleted and did not disappear in time.
  std::vector<std::string> stuck;
  /// Objects that `create` was asked for, and that may still exist.
  int not_seen_gone = 0;

 private:
  [[nodiscard]] PodReplica* replica_named(const std::string& name) const;
  Task<> watch_pods();
  Task<> watch_warnings();
  Task<> ask_while_refused();
  Task<> ask_about(std::string name);

  bool watch_refused_ = false;
  std::set<std::string> told_;
};

}  // namespace muster
