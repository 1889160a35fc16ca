#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "logs/lines.hpp"
#include "logs/output.hpp"
#include "muster/session.hpp"
#include "process/process.hpp"
#include "status/complaint.hpp"
#include "status/job_status.hpp"
#include "store/runs.hpp"

namespace muster {

/// Passes all of a session's lines on to the embedder and to disk, and keeps the session's record on this machine.
/// If the disk fails, there is a notice and the saved copy ends, but the session goes on.
class Journal {
 public:
  /// `options` must outlive it.
  Journal(const SessionOptions& options, std::function<void(const std::string&)> notice)
      : options_(options), notice_(std::move(notice)) {}

  /// For a session that nobody watches, before `open`: its events are saved among its lines. With a `log_path`, that is
  /// where the log goes.
  void keep_events(std::string log_path);
  Task<> open(std::string state_folder, std::string session);
  /// Does the writing, until cancelled.
  Task<> run();
  Task<> save(JobStatus status);
  Task<> flush();

  void write(const LogLines& lines);
  void write(const Event& event);
  Task<> room();
  /// Passes on the saved log's bytes from `offset`, also as they come. It returns only when no more can come, because
  /// the log is not whole.
  Task<> read(std::size_t offset, std::function<Task<>(std::string_view)> take);
  /// How long the saved log is, with what is still on its way to the disk.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Why the saved log does not have every line. It is empty if it does.
  [[nodiscard]] std::string defect() const;
  /// It is empty until `open` has succeeded.
  [[nodiscard]] const RunFolder& folder() const noexcept { return folder_; }

 private:
  void save_frame(const LogLines& lines);

  const SessionOptions& options_;
  std::function<void(const std::string&)> notice_;
  RunFolder folder_;
  std::optional<Output> log_;
  std::size_t size_ = 0;
  bool keeps_events_ = false;
  std::string log_path_;
  /// The frames of the events that have come before the log was open.
  std::string early_frames_;
  Worker disk_;
};

/// The lines of one source during one run of it.
class LogSource {
 public:
  LogSource(Journal& journal, std::string name) : journal_(journal), name_(std::move(name)) {}
  LogSource(const LogSource&) = delete;
  LogSource& operator=(const LogSource&) = delete;
  ~LogSource() { flush(); }

  /// A handler for one more writer, whose lines never mix with another's. It must not outlive the source.
  /// A launcher's lines count as the last ones only if the program has written none.
  OutputHandler new_writer(bool launcher = false);
  /// Passes on last lines that had no newline.
  void flush();
  /// Sets `seen` once a line holds `text`.
  void look_for(std::string text) { wanted_ = std::move(text); }
  [[nodiscard]] const std::vector<std::string>& last_lines() const noexcept {
    return (last_.get().empty() ? launchers_last_ : last_).get();
  }

  Latch seen;

 private:
  struct Writer {
    LastLines& last;
    std::map<Stream, LineSplitter> splitters;
    WallTime last_written;
  };
  Task<> feed(Writer& writer, Origin from, std::string_view bytes);
  void pass_on(Writer& writer, Origin from, std::string_view lines);

  Journal& journal_;
  std::string name_;
  std::list<Writer> writers_;
  LastLines last_{lines_to_judge};
  LastLines launchers_last_{lines_to_judge};
  std::string wanted_;
};

}  // namespace muster
