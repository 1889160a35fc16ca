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
/// A frame of this source holds one event as JSON. Only a detached session saves those. No member can have this name.
constexpr std::string_view event_source = "-";

/// Appends one frame: `@ TIME STREAM SOURCE SIZE`, a newline, and SIZE bytes of lines.
void append_frame(std::string& out, const LogLines& lines);
/// Takes one frame off the front of `bytes`, or returns nothing if the frame is incomplete. Throws `Error` if it is
/// damaged.
std::optional<LogLines> take_frame(std::string_view& bytes);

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
