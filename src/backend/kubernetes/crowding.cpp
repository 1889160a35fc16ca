#include "backend/kubernetes/crowding.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/pod_replica.hpp"
#include "kube/needs.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr Duration look_interval = 3s;
/// The older session may lack room even then, and must not keep this one out for good.
constexpr Duration longest_wait = 1min;
/// Each time gives the session's start its whole timeout again.
constexpr int most_times_for_one_rival = 3;
constexpr std::size_t holders_named = 3;

/// Another session, as its pods show it.
struct Rival {
  std::string namespace_name;
  std::string name;
  std::optional<WallTime> since;
  bool holds_room = false;
  bool lacks_room = false;
};

/// By their anchors' UIDs.
std::map<std::string, Rival> sessions_among(const JsonArray& pods, const std::string& resource) {
  std::map<std::string, Rival> sessions;
  for (const Json& object : pods) {
    const kube::Pod pod = kube::read_pod(object);
    if (pod.meta.deleting || pod.has_finished() || !pod.meta.annotations.contains(since_annotation)) continue;
    Rival& session = sessions[pod.meta.label(label::anchor)];
    session.namespace_name = pod.meta.namespace_name;
    session.name = pod.meta.label(label::session);
    session.since = parse_time(pod.meta.annotation(since_annotation));
    const std::string lack = pod.node.empty() ? kube::scarce_resource(pod.conditions["PodScheduled"].message) : "";
    session.holds_room = session.holds_room || !pod.node.empty();
    session.lacks_room =
        session.lacks_room || (!lack.empty() && contains(pod.conditions["PodScheduled"].message, resource));
  }
  return sessions;
}

std::string holders_among(const JsonArray& pods, const std::string& resource, const std::string& own_anchor) {
  kube::Amounts held;
  for (const Json& object : pods) {
    const kube::Meta meta = kube::meta_of(object);
    const Field spec = Field(object)["spec"];
    if (!spec["nodeName"].exists() || meta.label(label::anchor) == own_anchor) continue;
    std::string holder = meta.label(label::session);
    for (const Field owner : Field(object)["metadata"]["ownerReferences"].items()) {
      if (holder.empty()) holder = owner["name"].text();
    }
    const long double amount = resource == "pods" ? 1 : kube::total_of(spec, "requests")[resource];
    if (amount > 0) held[meta.namespace_name + "/" + (holder.empty() ? meta.name : holder)] += amount;
  }
  std::vector<std::pair<std::string, long double>> in_order(held.begin(), held.end());
  std::sort(in_order.begin(), in_order.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> named;
  for (const auto& [holder, amount] : in_order) {
    if (named.size() < holders_named)
      named.push_back(fmt::format("{} ({})", holder, kube::format_amount(resource, amount)));
  }
  if (in_order.size() > named.size()) named.push_back(fmt::format("{} more", in_order.size() - named.size()));
  return join(named, ", ");
}

class Crowding {
 public:
  explicit Crowding(PodSet& pods) : pods_(pods) {}

  Task<> look() {
    const std::string resource = lacking();
    if (resource.empty()) co_return;
    if (std::exchange(told_, resource) != resource) co_await name_holders(resource);
    if (!may_give_way()) co_return;
    const std::string& own = pods_.owner.anchor_uid;
    for (const auto& [uid, rival] : sessions_among(co_await pods_in_sight(label::anchor), resource)) {
      const bool is_older = std::pair(rival.since, uid) < std::pair(std::optional(pods_.anchor.created()), own);
      if (uid == own || !is_older || !rival.holds_room || !rival.lacks_room) continue;
      // One that runs, and could only use more pods, waits for nobody.
      const Json anchor = co_await pods_.client.look(anchors(true, rival.namespace_name).path(rival.name));
      if (!anchor.is_null() && read_anchor(anchor).summary().phase != Phase::starting) continue;
      if (!may_give_way() || ++times_given_[uid] > most_times_for_one_rival) continue;
      co_await pods_.gang.give_way({Code::gave_way, rival.namespace_name + "/" + rival.name},
                                   race(until_served(uid, resource), sleep_for(longest_wait)));
      co_return;
    }
  }

 private:
  [[nodiscard]] std::string lacking() const {
    for (const auto& [name, replica] : pods_.replicas) {
      const Cause& why = replica->status.waiting;
      if (why.code == Code::unschedulable && !kube::scarce_resource(why.message).empty())
        return kube::scarce_resource(why.message);
    }
    return "";
  }

  /// A session that has been ready, or of which some work is done, has more to lose than its place.
  [[nodiscard]] bool may_give_way() const {
    const auto any = [this](auto holds) {
      return std::any_of(pods_.replicas.begin(), pods_.replicas.end(),
                         [&](const auto& entry) { return holds(entry.second->status); });
    };
    return !pods_.gang.queue() && !lacking().empty() && pods_.listener.summary().phase == Phase::starting &&
           any([](const ReplicaStatus& status) { return !status.node.empty(); }) &&
           !any([](const ReplicaStatus& status) { return status.exit.has_value(); });
  }

  /// Those of all namespaces, if this account may see them.
  Task<JsonArray> pods_in_sight(std::string selector) {
    const http::Query query{{"labelSelector", selector},
                            {"fieldSelector", "status.phase!=Succeeded,status.phase!=Failed"}};
    try {
      if (sees_all_) co_return (co_await pods_.client.list(kube::pods(""), query)).items;
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
      sees_all_ = false;
    }
    co_return (co_await pods_.client.list(kube::pods(pods_.owner.namespace_name), query)).items;
  }

  Task<> name_holders(std::string resource) {
    const std::string holders = holders_among(co_await pods_in_sight(""), resource, pods_.owner.anchor_uid);
    if (holders.empty()) co_return;
    pods_.listener.notice(fmt::format("the nodes are short of {}; {}the most is held by {}", resource,
                                      sees_all_ ? "" : "in this namespace, ", holders));
  }

  Task<> until_served(std::string rival, std::string resource) {
    for (bool lacks_room = true; lacks_room;) {
      co_await sleep_for(1s);
      try {
        const std::string selector = fmt::format("{}={}", label::anchor, rival);
        lacks_room = sessions_among(co_await pods_in_sight(selector), resource)[rival].lacks_room;
      } catch (const Error& error) {
        trace(fmt::format("the pods of the older session cannot be read: {}", error.what()));
      }
    }
  }

  PodSet& pods_;
  std::string told_;
  /// By the rival's UID.
  std::map<std::string, int> times_given_;
  bool sees_all_ = true;
};

}  // namespace

Task<> mind_crowding(PodSet& pods) {
  Crowding crowding(pods);
  while (true) {
    co_await pods.changed.until([&] { return pods.unready > 0; });
    co_await sleep_for(look_interval);
    try {
      co_await crowding.look();
    } catch (const Error& error) {
      trace(fmt::format("it cannot be seen who holds the room: {}", error.what()));
    }
  }
}

}  // namespace muster
