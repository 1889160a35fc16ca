#pragma once

// The lines that a job's record keeps, and how many it leaves out. docs/state.md has the format. No I/O.

#include <map>
#include <string>

#include "jobs/jobs.hpp"
#include "logs/tails.hpp"

namespace muster {

struct RecordedLog {
  /// In the format of a saved log.
  std::string log;
  /// A JSON object with the number of lines that each source has printed. The first release did not write it.
  std::string totals;
};

/// Gathers the last lines of each source.
class LogRecorder {
 public:
  LogRecorder();
  void hear(const LogLines& lines);
  [[nodiscard]] std::vector<std::string> last_lines_of(const std::string& source) const;
  [[nodiscard]] RecordedLog result() const;

 private:
  Tails tails_;
  std::map<std::string, std::int64_t, std::less<>> totals_;
};

/// Passes on the lines that the query asks for. A marker stands before a source's lines wherever the query reaches back
/// further than the record does. Throws `Error` for a log that this muster cannot read.
Task<> replay(RecordedLog recorded, LogQuery query, LogHandler handle);

}  // namespace muster
