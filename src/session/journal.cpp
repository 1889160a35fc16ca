#include "session/journal.hpp"

#include <fmt/core.h>

#include "runtime/text.hpp"
#include "store/saved_log.hpp"

namespace muster {

Task<> Journal::open(std::string state_folder, std::string session) {
  try {
    NewRun run = co_await disk_.run([state_folder, session] { return create_run(state_folder, session); });
    folder_ = run.folder;
    log_.emplace(std::move(run.log), Output::Limits{.memory = std::size_t{4} << 20, .spool = 0});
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

void Journal::write(const LogLines& lines) {
  if (log_ && options_.save_logs) log_->write_with([&](std::string& queue) { append_frame(queue, lines); });
  if (options_.on_log) options_.on_log(lines);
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
