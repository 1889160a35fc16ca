#pragma once

#include <set>

#include "cli/terminal/console.hpp"
#include "jobs/jobs.hpp"
#include "status/history.hpp"

namespace muster::cli {

/// Prints a job's lines with the moments of its history among them, for `muster logs --events`.
class LinesWithMoments {
 public:
  /// `console` and `jobs` must outlive it.
  LinesWithMoments(Console& console, Jobs& jobs, JobStatus job, LogStyle style)
      : console_(console), jobs_(jobs), job_(std::move(job)), style_(style) {}

  Task<> show(LogQuery query);

 private:
  Task<> look_again();
  Task<> look_now_and_then();
  void print_until(WallTime time);
  Task<> print(const LogLines& lines);
  /// The kubelet's logs come pod by pod, and so have to be sorted first.
  Task<> show_sorted(LogQuery query);

  Console& console_;
  Jobs& jobs_;
  JobStatus job_;
  LogStyle style_;
  History history_;
  std::deque<Moment> unprinted_;
  std::set<std::tuple<std::string, std::string, WallTime>> known_;
  std::optional<WallTime> since_;
};

}  // namespace muster::cli
