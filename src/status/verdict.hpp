#pragma once

// How a session or job has ended, as values. `to_outcome` makes the sentences.

#include <string>
#include <vector>

#include "muster/session.hpp"
#include "status/complaint.hpp"
#include "status/exit.hpp"

namespace muster {

/// The end of one member, or of the session as a whole.
struct Failure {
  /// The member or container that it is about. It is empty for the session as a whole.
  std::string source;
  Exit exit;
  /// The restarts that had counted against its limit before.
  int restarts = 0;
  Complaint complaint;
  std::vector<std::string> last_lines;

  /// Reads the complaint from `lines`, of which it keeps the last few.
  static Failure of(std::string source, Exit exit, std::vector<std::string> lines);
  /// For a failure of muster's own, which gives the status 125.
  static Failure of_muster(std::string source, Cause cause);
  /// Whether it seems to be only the effect of another member's failure.
  [[nodiscard]] bool follows_a_peer() const;
};

/// Members that have failed in the same way.
struct FailureGroup {
  Failure first;
  std::vector<std::string> sources;
};

struct Verdict {
  Outcome::Cause kind = Outcome::Cause::finished;
  /// The first cause.
  Failure cause;
  /// The other failures, each distinct one once.
  std::vector<FailureGroup> others;
  /// What went wrong during teardown. It turns a success or a stop into an error.
  std::vector<Cause> problems;

  /// A program's failure is its own, and any other is muster's.
  static Verdict failed(Failure failure);
  /// Returns false if it already has a failure like this one.
  bool add_other(Failure failure);
};

/// As in "worker-0 exited with status 1: ValueError: bad batch".
std::string sentence(const Failure& failure);
Outcome to_outcome(const Verdict& verdict);

}  // namespace muster
