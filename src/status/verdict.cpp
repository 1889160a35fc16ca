#include "status/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr std::size_t lines_shown = 10;
/// More than these would only bury the first cause.
constexpr std::size_t most_groups = 10;
constexpr std::size_t most_sources_named = 3;

bool are_alike(const Failure& a, const Failure& b) {
  if (a.follows_a_peer() || b.follows_a_peer()) return a.follows_a_peer() && b.follows_a_peer();
  if (!a.complaint.line.empty() || !b.complaint.line.empty()) return a.complaint.signature() == b.complaint.signature();
  return a.exit.cause.code == b.exit.cause.code && a.exit.status == b.exit.status;
}

std::string listed(std::vector<std::string> names) {
  if (names.size() > most_sources_named + 1) {
    const std::size_t rest = names.size() - most_sources_named;
    names.resize(most_sources_named);
    names.push_back(fmt::format("{} more", rest));
  }
  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : join(names, ", ") + " and " + last;
}

Outcome::Other to_other(const FailureGroup& group, const Failure& first_cause) {
  Failure failure = group.first;
  Outcome::Other other{.sources = group.sources, .code = std::string(code_name(failure.exit.cause.code))};
  failure.source = listed(group.sources);
  if (are_alike(failure, first_cause)) {
    other.reason = failure.source + " failed in the same way";
  } else if (failure.follows_a_peer()) {
    other.code = code_name(Code::peer_lost);
    other.reason = failure.source + " then failed too, with a lost connection to a peer";
  } else {
    other.reason = sentence(failure);
    other.last_lines = failure.last_lines;
  }
  return other;
}

}  // namespace

Failure Failure::of(std::string source, Exit exit, std::vector<std::string> lines) {
  // Python colours its tracebacks from 3.13 on, and these lines are quoted in sentences and records.
  for (std::string& line : lines) line = without_terminal_codes(line);
  // Where something else has ended the program, its lines do not tell why.
  const Code code = exit.cause.code;
  const bool ended_by_itself = code == Code::exited || code == Code::killed || code == Code::raised;
  Complaint complaint = ended_by_itself && !exit.ok() ? read_complaint(lines) : Complaint{};
  // An uncaught exception gives the status 1, unless an exit handler crashes. With any other status, an exception that
  // more lines have followed was handled.
  const bool chose_its_status = code == Code::exited && exit.status > 1 && exit.status < 128;
  if (chose_its_status && complaint.kind == Complaint::Kind::own && !contains(lines.back(), complaint.line))
    complaint = {};
  if (code == Code::exited && !lines.empty() && contains(lines.back(), "can only run as pid 1"))
    exit.cause.hint = "this image's entrypoint must be PID 1; set `shareProcessNamespace: false` in the pod's spec";
  lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(std::min(lines.size(), lines_shown)));
  return {std::move(source), std::move(exit), 0, std::move(complaint), std::move(lines)};
}

Failure Failure::of_muster(std::string source, Cause cause) {
  return {std::move(source), Exit::without_status(Exit::Kind::unavailable, std::move(cause))};
}

bool Failure::follows_a_peer() const { return complaint.kind == Complaint::Kind::peer; }

Verdict Verdict::failed(Failure failure) {
  const Exit& exit = failure.exit;
  const bool programs_own =
      exit.kind == Exit::Kind::exited || exit.kind == Exit::Kind::killed || exit.status != status_muster_failed;
  return {programs_own ? Outcome::Cause::failed : Outcome::Cause::error, std::move(failure)};
}

bool Verdict::add_other(Failure failure) {
  if (failure.source == cause.source && !cause.exit.ok()) return false;
  for (FailureGroup& group : others) {
    if (std::count(group.sources.begin(), group.sources.end(), failure.source) > 0) return false;
  }
  for (FailureGroup& group : others) {
    if (!are_alike(group.first, failure)) continue;
    group.sources.push_back(failure.source);
    return false;
  }
  if (others.size() == most_groups) return false;
  const bool is_new = !are_alike(failure, cause) && !failure.follows_a_peer();
  std::vector<std::string> sources{failure.source};
  others.push_back({std::move(failure), std::move(sources)});
  return is_new;
}

std::string sentence(const Failure& failure) {
  std::string text = (failure.source.empty() ? "" : failure.source + " ") + sentence(failure.exit.cause);
  if (failure.restarts > 0)
    text += fmt::format(", after {} restart{}", failure.restarts, failure.restarts == 1 ? "" : "s");
  return failure.complaint.line.empty() ? text : text + ": " + failure.complaint.line;
}

Outcome to_outcome(const Verdict& verdict) {
  Failure cause = verdict.cause;
  if (verdict.kind == Outcome::Cause::finished && !verdict.others.empty()) {
    const FailureGroup& late = verdict.others.front();
    cause.exit.cause = {
        .code = Code::finished_with_failures, .subject = listed(late.sources), .because = {late.first.exit.cause}};
  }
  Outcome outcome{.cause = verdict.kind,
                  .status = cause.exit.status,
                  .source = cause.source,
                  .reason = sentence(cause),
                  .hint = cause.exit.hint(),
                  .last_lines = cause.last_lines,
                  .code = std::string(code_name(cause.exit.cause.code))};
  for (const FailureGroup& group : verdict.others) outcome.others.push_back(to_other(group, verdict.cause));
  for (const Cause& problem : verdict.problems) {
    const bool went_well = outcome.cause == Outcome::Cause::finished || outcome.cause == Outcome::Cause::stopped;
    outcome.reason += (went_well ? ", but " : "; and ") + sentence(problem);
    if (!went_well) continue;
    outcome.cause = Outcome::Cause::error;
    outcome.status = status_muster_failed;
    outcome.source.clear();
    outcome.code = code_name(problem.code);
  }
  return outcome;
}

}  // namespace muster
