#include "session/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "agent/inspect/python.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/text.hpp"
#include "runtime/trace.hpp"
#include "status/report.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t read_piece = std::size_t{1} << 20;

}  // namespace

void Journal::keep_events(std::string log_path) {
  is_unwatched_ = true;
  log_path_ = std::move(log_path);
}

Task<> Journal::begin(std::function<NewRun()> make, std::size_t size) {
  try {
    auto [run, has_hook] = co_await disk_.run([make = std::move(make)] {
      NewRun made = make();
      const bool is_written = agent::write_python_hook(made.folder.python_hook());
      return std::pair(std::move(made), is_written);
    });
    folder_ = run.folder;
    if (has_hook) python_hook_ = folder_.python_hook();
    log_.emplace(std::move(run.log), Output::Limits{.memory = std::size_t{4} << 20, .spool = 0});
    size_ = size + early_frames_.size();
    log_->write(std::exchange(early_frames_, {}));
  } catch (const Error& error) {
    notice_(fmt::format("logs are not saved, and there is no control socket: {}", error.what()));
  }
}

Task<> Journal::open(std::string state_folder, std::string session) {
  return begin([=, path = log_path_] { return create_run(state_folder, session, path); }, saved_log_header.size());
}

Task<std::size_t> Journal::read_earlier(std::string path) {
  std::size_t whole = 0;
  try {
    const auto file = std::make_shared<Fd>(co_await disk_.run([path] { return open_file(path, O_RDONLY); }));
    const auto read = [&](std::size_t offset, std::size_t size) {
      return disk_.run([file, offset, size] { return read_at(file->get(), offset, size); });
    };
    if (co_await read(0, saved_log_header.size()) != saved_log_header) co_return 0;
    whole = saved_log_header.size();
    for (std::string pending, more; !(more = co_await read(whole + pending.size(), read_piece)).empty();) {
      std::string_view rest = pending += more;
      Mark mark;
      for (std::size_t left = rest.size(); const std::optional<LogLines> lines = take_frame(rest, &mark);
           left = rest.size()) {
        whole += left - rest.size();
        earlier_.add(*lines, mark);
        if (!hear_earlier || lines->text.empty()) continue;
        for (const LogLines& run : runs_of(*lines, mark.redraws)) hear_earlier(run);
      }
      pending.erase(0, pending.size() - rest.size());
    }
  } catch (const Error& error) {
    trace(fmt::format("the earlier log ends after {} bytes: {}", whole, error.what()));
  }
  co_return whole;
}

Task<bool> Journal::reopen(std::string state_folder, std::string session, RunFolder earlier) {
  // A predecessor that is alive stops writing as soon as it hears that it has a successor.
  for (const TimePoint limit = now() + 1s;
       now() < limit && co_await disk_.run([earlier] { return earlier.is_live(); });)
    co_await sleep_for(20ms);
  const std::size_t size = co_await read_earlier(log_path_.empty() ? earlier.log() : log_path_);
  if (size > 0) {
    co_await begin([=, path = log_path_] { return continue_run(state_folder, session, path, earlier, size); }, size);
  } else {
    co_await disk_.run([path = log_path_] { ::unlink(path.c_str()); });
    co_await open(std::move(state_folder), std::move(session));
  }
  co_return size > 0;
}

Task<> Journal::keep_custody(JsonObject custody) {
  try {
    if (log_)
      co_await disk_.run([path = folder_.custody(), text = to_json_text(custody)] { replace_file(path, text); });
  } catch (const Error& error) {
    trace(fmt::format("only the agents can let a successor in: {}", error.what()));
  }
}

Task<> Journal::tidy_up() {
  if (!log_) co_return;
  co_await disk_.run([folder = folder_] {
    remove_tree(folder.python_hook());
    remove_tree(folder.custody());
    remove_tree(folder.debug_socket());
  });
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
    co_await disk_.run([folder = folder_, record = to_json(status)] {
      // A successor on this machine has taken the run's folder over.
      if (::access(folder.path.c_str(), F_OK) == 0) write_record(folder, record);
    });
  } catch (const Error& error) {
    notice_(fmt::format("the session's record is not up to date: {}", error.what()));
  }
}

Task<> Journal::flush() {
  if (log_) co_await log_->flush();
}

Task<> Journal::catch_up() {
  if (log_) co_await log_->catch_up();
}

void Journal::save_frame(const LogLines& lines, Mark mark) {
  if (!options_.save_logs || is_left_) return;
  if (!log_ && is_event(lines) && early_frames_.size() < read_piece) append_frame(early_frames_, lines);
  if (!log_) return;
  log_->write_with([&](std::string& queue) {
    const std::size_t before = queue.size();
    append_frame(queue, lines, mark);
    size_ += queue.size() - before;
  });
}

void Journal::write(const LogLines& lines, Mark mark) {
  save_frame(lines, mark);
  if (!options_.on_log || lines.text.empty()) return;
  for (const LogLines& run : runs_of(lines, mark.redraws)) options_.on_log(run);
}

/// Whoever was attached has been shown those lines, so for them they are missing only from the saved log.
void Journal::mark_predecessors_lines(std::string_view source) {
  const std::string marker = gap_marker("only an earlier coordinator had them");
  is_unwatched_ ? write_marker(source, marker)
                : save_frame({source, Stream::merged, std::chrono::system_clock::now(), marker});
}

void Journal::write_marker(std::string_view source, std::string_view marker) {
  const LogLines lines{source, Stream::merged, std::chrono::system_clock::now(), marker};
  write(lines);
  if (screen) screen(lines, "");
}

void Journal::write(const Event& event) {
  if (has_saved_end_ || !options_.save_logs) return;
  has_saved_end_ = event.type == Event::Type::end;
  save_frame({is_unwatched_ ? event_source : told_event_source, Stream::merged, std::chrono::system_clock::now(),
              to_json_text(to_json(event)) + "\n"});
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

auto Journal::excuse() {
  ++held_up_;
  return AtExit([this] {
    --held_up_;
    last_output_ = now();
  });
}

Task<> Journal::excuse_silence(Task<> wait) {
  const auto excused = excuse();
  co_await wait;
}

Task<> Journal::room() {
  const auto excused = excuse();
  if (log_) co_await log_->room();
  if (options_.log_room) co_await options_.log_room();
}

}  // namespace muster
