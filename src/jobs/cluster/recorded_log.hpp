#pragma once

// Reads the lines that a job's record has kept. docs/state.md has the formats.

#include <string>

#include "jobs/jobs.hpp"

namespace muster {

struct RecordedLog {
  /// What `LogRecorder` has packed. The first release did not write it.
  std::optional<std::string> packed;
  /// Each source's last lines, in the format of a saved log. They count only without `packed`.
  std::string last_lines;
};

/// Passes on the lines that the query asks for, with a marker wherever the record lacks some of them. Throws `Error`
/// for a log that this muster cannot read.
Task<> replay(RecordedLog recorded, LogQuery query, LogHandler handle);

}  // namespace muster
