#include "session/log_source.hpp"

#include "runtime/text.hpp"

namespace muster {

ProcessIo LogSource::new_writer(bool launcher) {
  Writer& writer = writers_.emplace_back(*this, launcher ? launchers_last_ : last_);
  return {.output = [&writer](Origin from, std::string_view bytes) { return writer.feed(from, bytes); },
          .bookmark = &writer};
}

void LogSource::flush() {
  for (Writer& writer : writers_) writer.flush();
}

void LogSource::mark_if_unread(const std::string& program) {
  const EarlierLog::Program* earlier = journal_.earlier().find(program);
  if (std::exchange(has_resumed_, true)) return;
  if (earlier != nullptr) note(last_, earlier->last_text());
  if (earlier != nullptr && earlier->has_ended) return;
  journal_.write_marker(name_, gap_marker("it was gone before a new coordinator could read its last lines"));
}

void LogSource::note(LastLines& last, std::string_view lines) {
  last.add(lines);
  if (!wanted_.empty() && !seen.is_set() && contains(lines, wanted_)) seen.set();
}

agent::Offsets LogSource::Writer::resume(const std::string& program, agent::Offsets confirmed, Duration silent) {
  program_ = program;
  source_.last_output_ =
      std::exchange(source_.has_resumed_, true) ? std::max(source_.last_output_, now() - silent) : now() - silent;
  agent::Offsets saved;
  if (const EarlierLog::Program* earlier = source_.journal_.earlier().find(program)) {
    saved = earlier->offsets;
    source_.note(last_, earlier->last_text());
  }
  if (saved.out < confirmed.out || saved.err < confirmed.err) source_.journal_.mark_predecessors_lines(source_.name_);
  saved = {std::max(saved.out, confirmed.out), std::max(saved.err, confirmed.err)};
  for (const Stream stream : {Stream::out, Stream::err})
    parts_[stream].fed = parts_[stream].marked = static_cast<std::int64_t>(saved.of(stream));
  return saved;
}

Task<agent::Offsets> LogSource::Writer::secure(bool has_ended) {
  if (has_ended && !program_.empty()) {
    flush();
    source_.journal_.write({source_.name_, Stream::merged, last_written_, ""}, {program_, end_of_program});
  }
  // Some bytes give no line, such as those that are meant for muster. The log must still reach as far as is confirmed.
  for (auto& [stream, part] : parts_) {
    if (const std::int64_t offset = part.passed(); std::exchange(part.marked, offset) < offset)
      source_.journal_.write({source_.name_, stream, last_written_, ""}, {program_, offset});
  }
  const agent::Offsets passed{static_cast<std::uint64_t>(parts_[Stream::out].passed()),
                              static_cast<std::uint64_t>(parts_[Stream::err].passed())};
  co_await source_.journal_.catch_up();
  co_return passed;
}

Task<> LogSource::Writer::feed(Origin from, std::string_view bytes) {
  // A marker for lost lines comes after whatever had arrived.
  if (from.stream == Stream::merged && has_gap_marker(bytes)) {
    for (const Stream stream : {Stream::out, Stream::err}) finish(stream);
  }
  Part& part = parts_[from.stream];
  part.fed = std::max(part.fed, from.end);
  last_written_ = from.time;
  source_.last_output_ = now();
  pass_on(from, part.splitter.feed(bytes));
  if (source_.journal_.screen) show(from, part.bars.feed(bytes));
  // A prompt such as "listening... " may stay without its newline.
  if (!source_.wanted_.empty() && contains(part.splitter.held(), source_.wanted_)) source_.seen.set();
  co_await source_.journal_.room();
}

void LogSource::Writer::pass_on(Origin from, std::string_view lines) {
  if (lines.empty()) return;
  source_.note(last_, lines);
  const std::int64_t offset = parts_[from.stream].marked = parts_[from.stream].passed();
  Mark mark = offset > 0 ? Mark{program_, offset} : Mark{};
  mark.redraws = parts_[from.stream].splitter.redraws();
  source_.journal_.write({source_.name_, from.stream, from.time, lines}, mark);
}

void LogSource::Writer::show(Origin from, const std::string& settled) {
  std::string bar;
  for (const auto& [stream, part] : parts_) {
    if (bar.empty()) bar = part.bars.bar();
  }
  source_.journal_.screen({source_.name_, from.stream, from.time, settled}, bar);
}

void LogSource::Writer::finish(Stream stream) {
  Part& part = parts_[stream];
  pass_on({stream, last_written_}, part.splitter.finish());
  if (source_.journal_.screen) show({stream, last_written_}, part.bars.finish());
}

void LogSource::Writer::flush() {
  for (const auto& [stream, part] : parts_) finish(stream);
}

}  // namespace muster
