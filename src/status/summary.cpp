#include "status/summary.hpp"

#include <algorithm>
#include <tuple>

#include "plan/names.hpp"
#include "status/report.hpp"

namespace muster {
namespace {

constexpr std::size_t most_podless = 30;
constexpr std::size_t most_groups = 60;
constexpr std::size_t longest_text = 300;
/// No role has more replicas, so a damaged range cannot use up memory.
constexpr std::int64_t highest_index = 10000;

std::string shortened(const std::string& text) { return valid_utf8(text.substr(0, longest_text)); }

}  // namespace

void Summary::add_podless(Member member) {
  member.detail = shortened(member.detail);
  if (podless.size() < most_podless) podless.push_back(std::move(member));
}

void Summary::add_disturbed(Member replica, int index) {
  replica.detail = shortened(replica.detail);
  replica.name = replica.host = replica.node = "";
  const auto gist = [](const Member& member) {
    return std::tie(member.unit, member.state, member.restarts, member.detail);
  };
  const auto group = std::find_if(disturbed.begin(), disturbed.end(),
                                  [&](const ReplicaGroup& each) { return gist(each.alike) == gist(replica); });
  if (group == disturbed.end()) {
    if (disturbed.size() < most_groups) disturbed.push_back({std::move(replica), {{index, index}}});
  } else if (group->ranges.back().second + 1 == index) {
    group->ranges.back().second = index;
  } else {
    group->ranges.emplace_back(index, index);
  }
}

std::vector<Member> Summary::disturbed_replicas() const {
  std::vector<Member> all;
  for (const ReplicaGroup& group : disturbed) {
    for (const auto& [first, last] : group.ranges) {
      for (int index = first; index <= last; ++index)
        all.emplace_back(group.alike).name = replica_name(group.alike.unit, index);
    }
  }
  return all;
}

JsonObject to_json(const Summary& summary) {
  JsonObject json{{"phase", phase_name(summary.phase)},
                  {"ready", summary.ready},
                  {"replicas", summary.replicas},
                  {"type", summary.type},
                  {"chief", summary.chief},
                  {"gpus_requested", summary.gpus_requested},
                  {"podless", JsonArray()}};
  if (!summary.reason.empty()) json.insert({{"reason", shortened(summary.reason)}, {"code", summary.code}});
  if (!summary.arguments.empty()) json["arguments"] = shortened(summary.arguments);
  if (!summary.queue.empty()) json["queue"] = summary.queue;
  if (summary.ended) json["ended"] = format_time(*summary.ended);
  if (summary.results) json["results"] = to_json(*summary.results);
  for (const Member& member : summary.podless) append(json, "podless", to_json(member));
  for (const ReplicaGroup& group : summary.disturbed) {
    JsonObject entry = to_json(group.alike);
    for (const auto& [first, last] : group.ranges) append(entry, "indexes", JsonArray{first, last});
    append(json, "disturbed", std::move(entry));
  }
  return json;
}

Summary summary_from(Field stored) {
  Summary summary{.phase = phase_named(stored["phase"].text()),
                  .ready = stored["ready"].integer(),
                  .replicas = stored["replicas"].integer(),
                  .type = stored["type"].exists() ? stored["type"].text() : session_type,
                  .chief = stored["chief"].text(),
                  .gpus_requested = stored["gpus_requested"].integer(),
                  .reason = stored["reason"].text(),
                  .code = stored["code"].text(),
                  .ended = parse_time(stored["ended"].text()),
                  .results = kept_results_from(stored["results"]),
                  .arguments = stored["arguments"].text(),
                  .queue = stored["queue"].text()};
  for (const Field member : stored["podless"].items()) summary.podless.push_back(member_from(member));
  const auto index = [](Field number) {
    return static_cast<int>(std::clamp<std::int64_t>(number.integer(), 0, highest_index));
  };
  for (const Field entry : stored["disturbed"].items()) {
    ReplicaGroup& group = summary.disturbed.emplace_back(ReplicaGroup{member_from(entry)});
    for (const Field range : entry["indexes"].items()) {
      if (const std::vector<Field> ends = range.items(); ends.size() == 2)
        group.ranges.emplace_back(index(ends[0]), index(ends[1]));
    }
  }
  return summary;
}

}  // namespace muster
