#pragma once

#include <deque>

#include "runtime/worker.hpp"
#include "server/cluster.hpp"
#include "status/history.hpp"

namespace muster::server {

/// One run's log, followed once for all clients. It is spooled to a file without a name, so that a client that comes
/// late starts at the first line, and a slow one holds up nobody.
class LogFeed : public Feed {
 public:
  /// Joins the feed of a job that the client has been allowed to see.
  static std::shared_ptr<LogFeed> of(Cluster& cluster, const JobStatus& job, const std::string& earlier_run);
  LogFeed(Cluster& cluster, JobStatus job, std::string earlier_run);

  /// Passes on what `query` asks for, until the log has ended. `flush` is awaited after each batch of lines.
  Task<> read(LogQuery query, LogHandler handle, std::function<Task<>()> flush);
  /// Waits until the log has been read as far as it went when the feed began.
  Task<> caught_up();
  [[nodiscard]] const History& history() const noexcept { return history_; }

 private:
  Task<> produce() override;
  Task<> write_pending();
  Task<> keep_writing();
  /// For the kubelet's logs, which do not say when their old lines are over.
  Task<> guess_when_caught_up();
  void note_caught_up();

  Cluster& cluster_;
  JobStatus job_;
  std::string earlier_run_;
  History history_;

  Worker disk_;
  std::shared_ptr<Fd> spool_;
  std::string pending_;
  /// What is spooled, as offsets in all frames so far, and how far that will reach once all that has come is written.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t heard_ = 0;
  /// Frames begin at these offsets, so the spool's start can be given up as far as one of them.
  std::deque<std::size_t> cuts_;
  std::optional<std::size_t> end_of_old_lines_;
  WallTime newest_;
  bool has_all_ = false;
};

}  // namespace muster::server
