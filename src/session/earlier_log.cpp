#include "session/earlier_log.hpp"

#include "runtime/text.hpp"

namespace muster {

std::string EarlierLog::Program::last_text() const { return last.get().empty() ? "" : join(last.get(), "\n") + "\n"; }

void EarlierLog::add(const LogLines& lines, Mark mark) {
  if (mark.program.empty()) return;
  auto found = programs_.find(mark.program);
  if (found == programs_.end()) found = programs_.emplace(mark.program, Program{}).first;
  Program& program = found->second;
  program.has_ended = program.has_ended || mark.offset == end_of_program;
  if (mark.offset > 0) program.offsets.of(lines.stream) = mark.offset;
  program.last.add(lines.text);
}

bool EarlierLog::covers(const LogLines& lines, Mark mark) const {
  const auto found = programs_.find(mark.program);
  if (found == programs_.end()) return false;
  return mark.offset <= static_cast<std::int64_t>(agent::Offsets(found->second.offsets).of(lines.stream));
}

const EarlierLog::Program* EarlierLog::find(const std::string& program) const {
  const bool has_place = contains(program, "@");
  const auto found = has_place ? programs_.find(program) : programs_.lower_bound(program + "@");
  return found != programs_.end() && (has_place || found->first.starts_with(program + "@")) ? &found->second : nullptr;
}

}  // namespace muster
