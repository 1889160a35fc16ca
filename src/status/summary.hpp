#pragma once

// What a coordinator tells those who look at its session from elsewhere. It is kept on the anchor, so it stays small
// whatever the session's size. docs/state.md has the format.

#include <string>
#include <utility>
#include <vector>

#include "status/job_status.hpp"

namespace muster {

/// Replicas of one role of which the coordinator knows the same thing.
struct ReplicaGroup {
  /// Its `name` is empty.
  Member alike;
  /// The first and last index of each run of them.
  std::vector<std::pair<int, int>> ranges;
};

struct Summary {
  Phase phase = Phase::starting;
  std::int64_t ready = 0;
  std::int64_t replicas = 0;
  std::string type = session_type;
  std::string chief;
  std::int64_t gpus_requested = 0;
  /// These two are set while the session is queued, and once it is ending.
  std::string reason;
  std::string code;
  /// The first member of each task, and of each role that is held back, since they have no pod to look at.
  std::vector<Member> podless;
  /// The replicas that have ended or restarted, or that muster is removing. This is written before a pod is deleted,
  /// so that nobody has to guess who has deleted it.
  std::vector<ReplicaGroup> disturbed;
  /// These two are set for a detached session that has ended, and whose coordinator lingers.
  std::optional<WallTime> ended;
  std::optional<KeptResults> results;
  std::string arguments;
  std::string queue;

  /// These two shorten long texts, and leave out what does not fit.
  void add_podless(Member member);
  /// Replicas must come in the order of their indexes.
  void add_disturbed(Member replica, int index);
  /// The groups' replicas, one by one.
  [[nodiscard]] std::vector<Member> disturbed_replicas() const;
};

JsonObject to_json(const Summary& summary);
Summary summary_from(Field stored);

}  // namespace muster
