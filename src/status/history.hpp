#pragma once

// What has happened to a job, in one order: its members' states, its restarts, its time in a queue and Kubernetes'
// events. `muster logs --events` and the server both show this. No I/O.

#include <deque>
#include <map>

#include "status/job_status.hpp"

namespace muster {

struct Moment {
  enum class Kind : std::uint8_t { state, restart, queue, notice, kubernetes };

  WallTime time;
  Kind kind = Kind::state;
  /// A member's name, or `job`.
  std::string about;
  std::string text;
  bool is_trouble = false;

  /// Its place in the order. Kubernetes gives whole seconds, and mostly tells of what others have caused. So such a
  /// time counts as the end of its second.
  [[nodiscard]] WallTime latest() const {
    using namespace std::chrono;
    return kind == Kind::kubernetes && time == floor<seconds>(time) ? time + 999ms : time;
  }
};

JsonObject to_json(const Moment& moment);

class History {
 public:
  /// Takes one of a session's events, as `-o json` prints it.
  void hear(const Json& printed);
  /// Adds the events that it has heard to what the status and Kubernetes say. The oldest comes first.
  [[nodiscard]] std::vector<Moment> moments(const JobStatus& job, const std::vector<ClusterEvent>& events) const;

 private:
  void add(Moment moment);

  std::deque<Moment> heard_;
  std::int64_t left_out_ = 0;
  /// Each member's last state and code, since a probe can fail in new words several times a second.
  std::map<std::string, std::pair<Member::State, std::string>> last_;
  bool has_outcome_ = false;
};

}  // namespace muster
