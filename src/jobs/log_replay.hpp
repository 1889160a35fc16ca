#pragma once

#include "jobs/jobs.hpp"
#include "logs/tails.hpp"

namespace muster {

/// Takes the frames of a saved log, from its start, and passes on what a query asks for.
class LogReplay {
 public:
  LogReplay(LogQuery query, LogHandler handle);

  Task<> take(LogLines lines);
  /// Says that all that was saved when the reading began has been taken. Last lines are held back until then.
  Task<> caught_up();
  /// Passes on a marker, whatever the query's filter says.
  Task<> mark_gap(std::string reason);

  [[nodiscard]] bool follows() const noexcept { return query_.follow; }
  [[nodiscard]] bool has_seen_end() const noexcept { return has_seen_end_; }
  /// The time of the newest frame, if there has been any.
  [[nodiscard]] std::optional<WallTime> newest() const noexcept { return newest_; }

 private:
  void take_event(const LogLines& frame);

  LogQuery query_;
  LogHandler handle_;
  std::optional<Tails> tails_;
  /// They have to come after the last lines.
  std::vector<Json> held_events_;
  bool has_seen_end_ = false;
  std::optional<WallTime> newest_;
};

}  // namespace muster
