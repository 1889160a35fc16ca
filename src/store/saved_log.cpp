#include "store/saved_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/inotify.h>

#include <cstring>

#include "logs/lines.hpp"
#include "runtime/stream.hpp"
#include "runtime/text.hpp"
#include "runtime/worker.hpp"
#include "store/runs.hpp"

namespace muster {
namespace {

/// Whether these inotify events say that the writer has closed the file. The events must carry no file names.
bool writer_closed(std::string_view events) {
  for (inotify_event event{}; events.size() >= sizeof(event); events.remove_prefix(sizeof(event))) {
    std::memcpy(&event, events.data(), sizeof(event));
    if ((event.mask & IN_CLOSE_WRITE) != 0) return true;
  }
  return false;
}

/// Returns an inotify descriptor that reports `events` and the writer closing the log, or nothing if the log has no
/// writer.
std::optional<AsyncFd> watch_live_log(const RunFolder& folder, unsigned events) {
  Fd watch(::inotify_init1(IN_CLOEXEC));
  if (::inotify_add_watch(watch.get(), folder.log().c_str(), events | IN_CLOSE_WRITE) < 0) {
    throw_errno("cannot follow " + folder.log());
  }
  if (!folder.is_live()) return std::nullopt;
  return std::optional<AsyncFd>(std::in_place, std::move(watch));
}

}  // namespace

void append_frame(std::string& out, const LogLines& lines, Mark mark) {
  out += fmt::format("@ {} {} {} {}", lines.time.time_since_epoch() / std::chrono::nanoseconds(1),
                     stream_letters.at(static_cast<std::size_t>(lines.stream)), lines.source, lines.text.size());
  if (!mark.program.empty()) out += fmt::format(" {} {}", mark.program, mark.offset);
  if (lines.redraws || !mark.redraws.empty()) (out += " ~") += mark.redraws;
  (out += '\n') += lines.text;
}

std::optional<LogLines> take_frame(std::string_view& bytes, Mark* mark) {
  const std::size_t end = bytes.find('\n');
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view head = bytes.substr(0, end);
  const std::size_t tilde = std::min(head.find(" ~"), end);
  const std::string_view redraws = head.substr(std::min(tilde + 2, end));
  head = head.substr(0, tilde);
  const auto word = [&] {
    const std::string_view first = head.substr(0, head.find(' '));
    head.remove_prefix(std::min(first.size() + 1, head.size()));
    return first;
  };
  const bool marked = word() == "@";
  const auto time = parse_integer(word());
  const std::size_t stream = stream_letters.find(word());
  const std::string_view source = word();
  const auto size = parse_integer(word());
  if (!marked || !time || stream >= stream_letters.size() || !size || *size < 0)
    throw Error("the saved log is damaged");
  const std::string_view text = bytes.substr(end + 1, *size);
  if (text.size() < static_cast<std::size_t>(*size)) return std::nullopt;
  bytes.remove_prefix(end + 1 + text.size());
  if (mark != nullptr) *mark = {word(), parse_integer(word()).value_or(0), redraws};
  return LogLines{source, static_cast<Stream>(stream), WallTime(std::chrono::nanoseconds(*time)), text,
                  tilde < end && redraws.empty()};
}

Task<> read_saved_log(const RunFolder& folder, bool follow, std::function<Task<>(const LogLines&)> handle,
                      std::function<Task<>()> caught_up) {
  Worker reader;
  const auto file =
      std::make_shared<Fd>(co_await reader.run([path = folder.log()] { return open_file(path, O_RDONLY); }));
  const auto read = [&](std::size_t size) {
    return reader.run([file, size] { return read_up_to(file->get(), size); });
  };
  if (const std::string header = co_await read(saved_log_header.size()); !saved_log_header.starts_with(header)) {
    throw Error(fmt::format("{} starts with \"{}\", a format that needs a newer muster", folder.log(), trim(header)));
  }
  std::optional<AsyncFd> changes = follow ? watch_live_log(folder, IN_MODIFY) : std::nullopt;
  std::string pending;
  while (true) {
    const std::string more = co_await read(std::size_t{1} << 20);
    std::string_view rest = pending += more;
    for (Mark mark; const std::optional<LogLines> lines = take_frame(rest, &mark);) {
      for (const LogLines& run : runs_of(*lines, mark.redraws)) co_await handle(run);
    }
    pending.erase(0, pending.size() - rest.size());
    if (!more.empty()) continue;
    co_await caught_up();
    if (!changes) co_return;
    if (writer_closed(co_await changes->read())) changes.reset();
  }
}

Task<> watch_runs(std::string state_folder, std::function<void()> changed) {
  const auto watch_all = [state_folder] {
    make_private_folder(state_folder + "/runs");
    Fd watch(::inotify_init1(IN_CLOEXEC));
    if (::inotify_add_watch(watch.get(), (state_folder + "/runs").c_str(), IN_CREATE | IN_DELETE) < 0)
      throw_errno("cannot watch " + state_folder);
    for (const SavedRun& run : find_runs(state_folder)) {
      if (run.live || run.record.is_null())
        ::inotify_add_watch(watch.get(), run.folder.path.c_str(), IN_MOVED_TO | IN_CLOSE_WRITE);
    }
    return watch;
  };
  while (true) {
    AsyncFd changes(co_await run_blocking(watch_all));
    changed();
    co_await changes.read();
  }
}

Task<> await_end(const RunFolder& folder) {
  std::optional<AsyncFd> changes = watch_live_log(folder, 0);
  if (changes) co_await changes->read();
}

}  // namespace muster
