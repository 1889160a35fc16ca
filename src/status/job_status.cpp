#include "status/job_status.hpp"

#include <algorithm>
#include <array>

#include "status/report.hpp"

namespace muster {
namespace {

constexpr std::array phases{"Pending", "Queued", "Starting",   "Running",   "Restarting", "Succeeding", "Succeeded",
                            "Failing", "Failed", "Suspending", "Suspended", "Held",       "Idle",       "Stopping",
                            "Stopped", "Lost",   "Deleted",    "Gone",      "Unknown"};

template <class T>
struct Key {
  const char* name;
  T JobStatus::* field;
};

constexpr auto text_keys = std::to_array<Key<std::string>>({{"name", &JobStatus::name},
                                                            {"namespace", &JobStatus::namespace_name},
                                                            {"backend", &JobStatus::backend},
                                                            {"type", &JobStatus::type},
                                                            {"via", &JobStatus::via},
                                                            {"reason", &JobStatus::reason},
                                                            {"code", &JobStatus::code},
                                                            {"chief", &JobStatus::chief},
                                                            {"node", &JobStatus::node}});
constexpr auto number_keys = std::to_array<Key<std::int64_t>>(
    {{"ready", &JobStatus::ready}, {"replicas", &JobStatus::replicas}, {"gpus_requested", &JobStatus::gpus_requested}});
constexpr auto time_keys = std::to_array<Key<std::optional<WallTime>>>(
    {{"started", &JobStatus::started}, {"began", &JobStatus::began}, {"ended", &JobStatus::ended}});
constexpr auto optional_text_keys =
    std::to_array<Key<std::optional<std::string>>>({{"server", &JobStatus::server},
                                                    {"socket", &JobStatus::socket},
                                                    {"holder", &JobStatus::holder},
                                                    {"expires", &JobStatus::expires},
                                                    {"problem", &JobStatus::problem},
                                                    {"logs", &JobStatus::logs},
                                                    {"spec", &JobStatus::spec},
                                                    {"submarine_spec", &JobStatus::submarine_spec},
                                                    {"priority", &JobStatus::priority},
                                                    {"state", &JobStatus::state},
                                                    {"chief_pod", &JobStatus::chief_pod},
                                                    {"owner", &JobStatus::owner},
                                                    {"url", &JobStatus::url},
                                                    {"arguments", &JobStatus::arguments},
                                                    {"queue", &JobStatus::queue}});

WallTime time_in(Field field) { return parse_time(field.text()).value_or(WallTime()); }

MemberStatus member_status_from(Field stored) {
  MemberStatus status{.member = member_from(stored),
                      .knows_restarts = stored["restarts"].exists(),
                      .pod = stored["pod"].text(),
                      .container = stored["container"].text(),
                      .gpus = stored["gpus"].integer()};
  for (const Field step : stored["timeline"].items())
    status.timeline.push_back({step["step"].text(), time_in(step["time"])});
  if (stored["stuck"].exists()) status.stuck = stored["stuck"].text();
  if (stored["silent"].exists()) status.silent.emplace(stored["silent"].integer());
  status.peak_memory = stored["peak_memory"].integer();
  return status;
}

JsonObject to_json(const ClusterEvent& event) {
  return json_object({{"time", format_time(event.time)},
                      {"type", event.type},
                      {"about", event.about},
                      {"reason", event.reason},
                      {"message", event.message}});
}

}  // namespace

std::string phase_name(Phase phase) { return phases.at(static_cast<std::size_t>(phase)); }

Phase phase_named(const std::string& word) {
  const auto matches = [&](const char* name) { return lower_case(name) == lower_case(word); };
  return static_cast<Phase>(std::find_if(phases.begin(), phases.end() - 1, matches) - phases.begin());
}

bool JobStatus::has_phase(const std::string& wanted) const {
  return lower_case(phase_name(phase)) == lower_case(wanted) ||
         ((phase == Phase::starting || phase == Phase::queued) && phase_named(wanted) == Phase::pending);
}

const std::vector<MemberStatus>& JobStatus::all_members() const {
  static const std::vector<MemberStatus> none;
  return members ? *members : none;
}

const MemberStatus* JobStatus::find_member(const std::string& member_name) const {
  for (const MemberStatus& each : all_members()) {
    if (each.member.name == member_name) return &each;
  }
  return nullptr;
}

void JobStatus::complete(WallTime now) {
  const WallTime end = ended.value_or(now);
  const WallTime from = (via == "session" ? started : began).value_or(end);
  duration = std::chrono::floor<std::chrono::seconds>(end - std::min(from, end));
  if (const MemberStatus* found = find_member(chief); found != nullptr && node.empty()) node = found->member.node;
  if (outcome) {
    reason = outcome->reason;
    code = outcome->code;
  }
  // A member that waits for another is not the cause, so it comes last.
  using enum Member::State;
  for (const Member::State worst : {failed, restarting, starting, running, waiting}) {
    for (const MemberStatus& each : all_members()) {
      const bool only_follows = code_named(each.member.code) == Code::restarting_with;
      if (!reason.empty() || each.member.state != worst || each.member.detail.empty() || only_follows) continue;
      reason = each.member.name + ": " + each.member.detail;
      code = each.member.code;
    }
  }
}

void JobStatus::show_as_idle(std::optional<std::chrono::nanoseconds> time_left) {
  using namespace std::chrono;
  Cause cause{Code::idle, counted(replicas, backend == "local" ? "workspace" : "pod")};
  if (gpus_requested > 0 && backend != "local") cause.subject += " with " + counted(gpus_requested, "GPU");
  cause.message =
      time_left ? format_duration(std::max(floor<seconds>(*time_left), 0s)) + " left" : "its muster still runs";
  if (queue) cause.message += "; until they go, they hold quota of the queue " + *queue;
  phase = Phase::idle;
  reason = sentence(cause);
  code = code_name(Code::idle);
}

void JobStatus::lose_results() {
  if (!results) return;
  results->state = KeptResults::State::lost;
  const bool went_well = phase == Phase::succeeded || phase == Phase::stopped;
  reason += (went_well ? ", but " : "; and ") + describe(*results, name);
  if (went_well) {
    phase = Phase::failed;
    code = code_name(Code::results_lost);
    outcome = {.cause = Outcome::Cause::error, .status = status_muster_failed, .code = code};
  }
  if (outcome) outcome->reason = reason;
  as_stored.erase("outcome");
}

JsonObject to_json(const MemberStatus& member) {
  JsonObject json = to_json(member.member);
  if (!member.knows_restarts) json.erase("restarts");
  JsonArray timeline;
  for (const Step& step : member.timeline)
    timeline.emplace_back(json_object({{"step", step.name}, {"time", format_time(step.time)}}));
  json["timeline"] = std::move(timeline);
  if (!member.pod.empty()) json.insert({{"pod", member.pod}, {"container", member.container}, {"gpus", member.gpus}});
  if (member.stuck) json["stuck"] = *member.stuck;
  if (member.silent) json["silent"] = member.silent->count();
  if (member.peak_memory > 0) json["peak_memory"] = member.peak_memory;
  return json;
}

JsonObject to_json(const JobStatus& status) {
  JsonObject json;
  for (const auto& [key, field] : text_keys) json[key] = status.*field;
  json["phase"] = phase_name(status.phase);
  json["duration"] = status.duration.count();
  for (const auto& [key, field] : number_keys) json[key] = status.*field;
  for (const auto& [key, field] : time_keys) {
    if (const std::optional<WallTime>& time = status.*field) json[key] = format_time(*time);
  }
  for (const auto& [key, field] : optional_text_keys) {
    if (const std::optional<std::string>& text = status.*field) json[key] = *text;
  }
  if (status.gpus_allocated) json["gpus_allocated"] = *status.gpus_allocated;
  if (status.active) json["active"] = *status.active;
  if (!status.object.uid.empty()) json["uid"] = status.object.uid;
  if (!status.object.path.empty()) json["object"] = status.object.path;
  if (status.record) json["record"] = json_object({{"object", status.record->path}, {"uid", status.record->uid}});
  if (status.endpoints) json["endpoints"] = json_object(*status.endpoints);
  if (status.results) json["results"] = to_json(*status.results);
  if (status.outcome) json["outcome"] = to_json(*status.outcome);
  if (status.members) {
    JsonArray& members = json["members"].emplace_array();
    for (const MemberStatus& member : *status.members) members.emplace_back(to_json(member));
  }
  if (status.events) {
    JsonArray& events = json["events"].emplace_array();
    for (const ClusterEvent& event : *status.events) events.emplace_back(to_json(event));
  }
  for (const auto& entry : status.as_stored) json[entry.key()] = entry.value();
  return json;
}

JobStatus job_status_from(Field stored) {
  JobStatus status{.phase = phase_named(stored["phase"].text()),
                   .duration = std::chrono::seconds(stored["duration"].integer()),
                   .object = {stored["object"].text(), stored["uid"].text()}};
  for (const auto& [key, field] : text_keys) {
    if (stored[key].exists()) status.*field = stored[key].text();
  }
  for (const auto& [key, field] : number_keys) status.*field = stored[key].integer();
  for (const auto& [key, field] : time_keys) status.*field = parse_time(stored[key].text());
  for (const auto& [key, field] : optional_text_keys) {
    if (stored[key].exists()) status.*field = stored[key].text();
  }
  if (stored["gpus_allocated"].exists()) status.gpus_allocated = stored["gpus_allocated"].integer();
  if (stored["active"].exists()) status.active = stored["active"].is_true();
  if (stored["endpoints"].exists()) status.endpoints = stored["endpoints"].text_map();
  status.results = kept_results_from(stored["results"]);
  if (stored["outcome"].exists()) status.outcome = outcome_from(stored["outcome"]);
  if (stored["members"].exists()) status.members.emplace();
  for (const Field member : stored["members"].items()) status.members->push_back(member_status_from(member));
  if (stored["events"].exists()) status.events.emplace();
  for (const Field event : stored["events"].items()) {
    status.events->push_back({time_in(event["time"]), event["type"].text(), event["about"].text(),
                              event["reason"].text(), event["message"].text()});
  }
  if (!stored.json().is_object()) return status;

  // What has ended never changes again, so its members and outcome are shown as their writer has left them.
  const JsonObject understood = to_json(status);
  for (const auto& entry : stored.json().get_object()) {
    const bool is_final = status.ended && (entry.key() == "members" || entry.key() == "outcome");
    if (is_final || !understood.contains(entry.key())) status.as_stored[entry.key()] = entry.value();
  }
  return status;
}

}  // namespace muster
