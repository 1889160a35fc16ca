#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "muster/log.hpp"
#include "muster/task.hpp"

namespace muster {

struct RunFolder;

constexpr std::string_view saved_log_header = "muster-log 1\n";
/// One for each value of `Stream`.
constexpr std::string_view stream_letters = "oem";
/// A frame of one of these sources holds one event as JSON. No member can have their names. The first is for a detached
/// session, whose followers tell of its events. The second is for events that were told to someone as they happened.
constexpr std::string_view event_source = "-";
constexpr std::string_view told_event_source = "+";
constexpr bool is_event(const LogLines& frame) {
  return frame.source == event_source || frame.source == told_event_source;
}

/// How far a frame reaches in the output of a program that outlives its coordinator. A successor goes on from there.
struct Mark {
  /// It is empty in a frame without a mark.
  std::string_view program;
  /// The bytes of the frame's stream up to its end, or for a kubelet's log the time of its last line.
  std::int64_t offset = 0;
  /// As `LineSplitter::redraws`. A frame is not cut into runs, since a kill could then part some lines from their mark.
  std::string_view redraws;
};
/// The offset in the empty frame that follows a program's last line.
constexpr std::int64_t end_of_program = -1;

/// Appends one frame: `@ TIME STREAM SOURCE SIZE`, perhaps ` PROGRAM OFFSET`, perhaps ` ~REDRAWS`, a newline, and SIZE
/// bytes of lines.
void append_frame(std::string& out, const LogLines& lines, Mark mark = {});
/// Takes one frame off the front of `bytes`, or returns nothing if the frame is incomplete. Throws `Error` if it is
/// damaged.
std::optional<LogLines> take_frame(std::string_view& bytes, Mark* mark = nullptr);

/// Passes the lines that a run has saved to `handle`. With `follow` it also passes on new lines, until the run's
/// coordinator has exited. An incomplete last frame, as a kill can leave, is skipped. `caught_up` is awaited whenever
/// all lines saved so far have been passed on.
Task<> read_saved_log(const RunFolder& folder, bool follow, std::function<Task<>(const LogLines&)> handle,
                      std::function<Task<>()> caught_up);
/// Calls `changed` at once, and then whenever a run begins, saves its record, ends or is removed. It runs until
/// cancelled.
Task<> watch_runs(std::string state_folder, std::function<void()> changed);

/// Waits until the run's coordinator has gone.
Task<> await_end(const RunFolder& folder);

}  // namespace muster
