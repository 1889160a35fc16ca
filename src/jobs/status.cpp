#include "jobs/status.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "muster/error.hpp"
#include "plan/names.hpp"
#include "recipes/jobs/kinds.hpp"

namespace muster {

void complete_status(JsonObject& status, WallTime now) {
  const Json before = status;
  const Field known(before);
  status.emplace("type", "session");
  status.emplace("via", "session");
  const std::optional<WallTime> began = parse_time(known[status["via"] == "session" ? "started" : "began"].text());
  const WallTime end = parse_time(known["ended"].text()).value_or(now);
  status["duration"] = std::max<std::int64_t>(0, (end - began.value_or(end)) / std::chrono::seconds(1));
  status.emplace("node", known["members"].find("name", known["chief"].text())["node"].text());

  std::string reason = known["outcome"].exists() ? known["outcome"]["reason"].text() : known["reason"].text();
  // What waits for another member is not the cause.
  for (const char* state : {"failed", "restarting", "starting", "running", "waiting"}) {
    for (const Field member : known["members"].items()) {
      if (!reason.empty() || member["state"].text() != state || member["detail"].text().empty()) continue;
      reason = fmt::format("{}: {}", member["name"].text(), member["detail"].text());
    }
  }
  status["reason"] = reason;
}

bool is_job(Field status) { return status["type"].exists() && status["type"].text() != "session"; }

bool has_type(Field status, const std::string& wanted) {
  return wanted.empty() || wanted == (is_job(status) ? status["type"].text() : "session");
}

bool has_phase(Field status, const std::string& wanted) {
  const std::string phase = lower_case(status["phase"].text());
  return phase == lower_case(wanted) || (phase == "starting" && lower_case(wanted) == "pending");
}

std::string job_type(const std::string& typed) {
  std::string lower = lower_case(typed);
  std::vector<std::string> types{"session", "notebook", "mars"};
  if (lower.empty() || std::count(types.begin(), types.end(), lower) > 0) return lower;
  for (const JobKind& kind : job_kinds) {
    const bool by_container = lower == kind.container;
    if (by_container || lower == kind.type || lower + "job" == kind.type || lower == lower_case(kind.name))
      return std::string(kind.type);
    if (types.back() != kind.type) types.emplace_back(kind.type);
  }
  throw InputError(fmt::format("unknown type \"{}\"; {}", typed, suggest(typed, types)));
}

}  // namespace muster
