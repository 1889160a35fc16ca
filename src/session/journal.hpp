#pragma once

#include <optional>
#include <string>

#include "logs/lines.hpp"
#include "logs/output.hpp"
#include "muster/session.hpp"
#include "process/process.hpp"
#include "session/earlier_log.hpp"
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

  /// For a session that nobody watches, before `open`: its events are saved for its followers. With a `log_path`, that
  /// is where the log goes.
  void keep_events(std::string log_path);
  /// Nothing more is saved, since a successor goes on with this log or with its readers.
  void leave_to_successor() { is_left_ = true; }
  Task<> open(std::string state_folder, std::string session);
  /// The same for a successor. It goes on with the predecessor's log, if that is in `earlier` or at the log's path, and
  /// returns whether it was. `hear_earlier` gets the lines and the frames of events that it holds.
  Task<bool> reopen(std::string state_folder, std::string session, RunFolder earlier);
  std::function<void(const LogLines&)> hear_earlier;
  /// Writes a file of the run that is needed only while the session lasts. Without it, the session goes on.
  Task<> keep_custody(JsonObject custody);
  /// Removes such files.
  Task<> tidy_up();
  /// Does the writing, until cancelled.
  Task<> run();
  Task<> save(JobStatus status);
  Task<> flush();
  /// Waits until what it has been given so far is on disk.
  Task<> catch_up();

  /// If it is set, it gets all lines once more, as a terminal would be left with them, and their source's progress bar.
  std::function<void(const LogLines& settled, std::string_view bar)> screen;
  /// Writes a line of muster's own among the programs'.
  void write_marker(std::string_view source, std::string_view marker);
  void write(const LogLines& lines, Mark mark = {});
  /// Marks the place of lines that only an earlier coordinator has had.
  void mark_predecessors_lines(std::string_view source);
  void write(const Event& event);
  Task<> room();
  /// Programs do not count as silent while `wait` lasts.
  Task<> excuse_silence(Task<> wait);
  /// Passes on the saved log's bytes from `offset`, also as they come. It returns only when no more can come, because
  /// the log is not whole.
  Task<> read(std::size_t offset, std::function<Task<>(std::string_view)> take);
  /// How long the saved log is, with what is still on its way to the disk.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Why the saved log does not have every line. It is empty if it does.
  [[nodiscard]] std::string defect() const;
  [[nodiscard]] const EarlierLog& earlier() const noexcept { return earlier_; }
  /// When a program last wrote anything. A program that a slow reader is holding up counts as writing.
  [[nodiscard]] TimePoint last_output() const { return held_up_ > 0 ? now() : last_output_; }
  /// It is empty if the hook could not be written.
  [[nodiscard]] const std::string& python_hook() const noexcept { return python_hook_; }
  /// It is empty until `open` has succeeded.
  [[nodiscard]] const RunFolder& folder() const noexcept { return folder_; }

 private:
  /// Programs do not count as silent while its result lives.
  auto excuse();
  void save_frame(const LogLines& lines, Mark mark = {});
  Task<> begin(std::function<NewRun()> make, std::size_t size);
  /// Gives the size of its whole frames, or 0 if it is no log.
  Task<std::size_t> read_earlier(std::string path);

  const SessionOptions& options_;
  std::function<void(const std::string&)> notice_;
  RunFolder folder_;
  std::optional<Output> log_;
  std::size_t size_ = 0;
  bool has_saved_end_ = false;
  bool is_left_ = false;
  bool is_unwatched_ = false;
  EarlierLog earlier_;
  std::string python_hook_;
  TimePoint last_output_;
  int held_up_ = 0;
  std::string log_path_;
  /// The frames of the events that have come before the log was open.
  std::string early_frames_;
  Worker disk_;
};

}  // namespace muster
