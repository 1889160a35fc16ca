#pragma once

// `muster attach`: finds a session's saved state and its key, and makes sure that its coordinator is gone.

#include "jobs/adoption/charter.hpp"

namespace muster {

struct AdoptOptions {
  std::string state_folder;
  bool via_kubectl = false;
  /// The holder need not be gone.
  bool force = false;
};

/// All that a successor is made of.
struct Adoptee {
  Plan plan;
  Charter charter;
  Succession succession;
};

/// It changes nothing: the coordinator's claim does, and fails if another has been first. Throws `NotFound`, or `Error`
/// for a session that cannot be adopted now.
Task<Adoptee> find_adoptee(kube::Client& client, std::string name, AdoptOptions options);

/// Records the session if its predecessor would have, and removes the pods of a predecessor that was detached.
class AdoptingDriver : public RecordingDriver {
 public:
  /// `client` must outlive it.
  AdoptingDriver(kube::Client& client, const Adoptee& adoptee, kube::Notice notice);
  Task<> run(Coordinator& coordinator) override;

 private:
  kube::Client& client_;
  kube::Notice notice_;
  std::string anchor_uid_;
  bool was_detached_;
};

}  // namespace muster
