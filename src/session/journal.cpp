#include "session/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "runtime/text.hpp"
#include "status/report.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {

constexpr std::size_t read_piece = std::size_t{1} << 20;

}  // namespace

void Journal::keep_events(std::string log_path) {
  keeps_events_ = true;
  log_path_ = std::move(log_path);
}

Task<> Journal::open(std::string state_folder, std::string session) {
  try {
    NewRun run = co_await disk_.run(
        [state_folder, session, path = log_path_] { return create_run(state_folder, session, path); });
    folder_ = run.folder;
    log_.emplace(std::move(run.log), Output::Limits{.memory = std::size_t{4} << 20, .spool = 0});
    size_ = saved_log_header.size() + early_frames_.size();
    log_->write(std::exchange(early_frames_, {}));
  } catch (const Error& error) {
    notice_(fmt::format("logs are not saved, and there is no control socket: {}", error.what()));
  }
}

Task<> Journal::run() {
  if (!log_) co_return;
  co_await alongside(log_->failed(), log_->run());
  notice_(fmt::format("logs are no longer saved: cannot write {}: {}", folder_.log(), errno_text(log_->error())));
}

Task<> Journal::save(JobStatus status) {
  if (!log_) co_return;
  status.logs = !options_.save_logs ? "off" : (log_->error() != 0 ? "cut" : "saved");
  try {
    co_await disk_.run([folder = folder_, record = to_json(status)] { write_record(folder, record); });
  } catch (const Error& error) {
    notice_(fmt::format("the session's record is not up to date: {}", error.what()));
  }
}

Task<> Journal::flush() {
  if (log_) co_await log_->flush();
}

void Journal::save_frame(const LogLines& lines) {
  if (!options_.save_logs) return;
  if (!log_ && lines.source == event_source && early_frames_.size() < read_piece) append_frame(early_frames_, lines);
  if (!log_) return;
  log_->write_with([&](std::string& queue) {
    const std::size_t before = queue.size();
    append_frame(queue, lines);
    size_ += queue.size() - before;
  });
}

void Journal::write(const LogLines& lines) {
  save_frame(lines);
  if (options_.on_log) options_.on_log(lines);
}

void Journal::write(const Event& event) {
  if (!keeps_events_) return;
  keeps_events_ = event.type != Event::Type::end;
  save_frame({event_source, Stream::merged, std::chrono::system_clock::now(), to_json_text(to_json(event)) + "\n"});
}

std::string Journal::defect() const {
  if (!options_.save_logs) return "it was started with --no-save";
  if (!log_) return "it could not be made";
  return log_->error() == 0 ? "" : errno_text(log_->error());
}

Task<> Journal::read(std::size_t offset, std::function<Task<>(std::string_view)> take) {
  if (!log_ || !options_.save_logs) co_return;
  Worker reader;
  const auto file =
      std::make_shared<Fd>(co_await reader.run([path = folder_.log()] { return open_file(path, O_RDONLY); }));
  while (true) {
    const std::size_t seen = log_->progress();
    const bool has_failed = log_->error() != 0;
    const std::string bytes = co_await reader.run([file, offset] { return read_at(file->get(), offset, read_piece); });
    offset += bytes.size();
    if (bytes.empty() && has_failed) co_return;
    co_await (bytes.empty() ? log_->until_beyond(seen) : take(bytes));
  }
}

Task<> Journal::room() {
  if (log_) co_await log_->room();
  if (options_.log_room) co_await options_.log_room();
}

OutputHandler LogSource::new_writer(bool launcher) {
  writers_.push_back({launcher ? launchers_last_ : last_});
  return [this, writer = &writers_.back()](Origin from, std::string_view bytes) { return feed(*writer, from, bytes); };
}

Task<> LogSource::feed(Writer& writer, Origin from, std::string_view bytes) {
  // A marker for lost lines comes after whatever had arrived.
  if (from.stream == Stream::merged && has_gap_marker(bytes)) {
    for (const Stream stream : {Stream::out, Stream::err})
      pass_on(writer, {stream, writer.last_written}, writer.splitters[stream].finish());
  }
  LineSplitter& splitter = writer.splitters[from.stream];
  writer.last_written = from.time;
  pass_on(writer, from, splitter.feed(bytes));
  // A prompt such as "listening... " may stay without its newline.
  if (!wanted_.empty() && !seen.is_set() && contains(splitter.held(), wanted_)) seen.set();
  co_await journal_.room();
}

void LogSource::pass_on(Writer& writer, Origin from, std::string_view lines) {
  if (lines.empty()) return;
  writer.last.add(lines);
  if (!wanted_.empty() && !seen.is_set() && contains(lines, wanted_)) seen.set();
  journal_.write({name_, from.stream, from.time, lines});
}

void LogSource::flush() {
  for (Writer& writer : writers_) {
    for (auto& [stream, splitter] : writer.splitters) pass_on(writer, {stream, writer.last_written}, splitter.finish());
  }
}

}  // namespace muster
