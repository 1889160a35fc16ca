#include "kube/queues.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/names.hpp"
#include "runtime/trace.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;
using System = Queue::System;

/// The position comes from a server of its own, which is often not there.
Task<std::string> position_of(Client& client, std::string version, Json workload) {
  const Collection queues{"visibility." + version, "localqueues", meta_of(workload).namespace_name};
  const std::string path = queues.path(Field(workload)["spec"]["queueName"].text()) + "/pendingworkloads";
  try {
    const Json pending = (co_await with_timeout(2s, client.look(path))).value_or(nullptr);
    for (const Field item : Field(pending)["items"].items()) {
      if (meta_of(item).name == meta_of(workload).name)
        co_return fmt::format("it is number {} in line", item["positionInClusterQueue"].integer() + 1);
    }
  } catch (const ApiError& error) {
    trace(fmt::format("the position in the queue is not served: {}", error.what()));
  }
  co_return "";
}

}  // namespace

Task<std::string> kueue_version(Client& client) {
  const Json group = co_await client.look("/apis/kueue.x-k8s.io");
  co_return Field(group)["preferredVersion"]["groupVersion"].text();
}

Task<std::optional<std::vector<std::string>>> queue_names(Client& client, System system) {
  Collection queues{volcano_version, "queues"};
  if (system == System::kueue) queues = {co_await kueue_version(client), "localqueues", client.namespace_name()};
  const Json listing = co_await client.look(queues.path());
  if (listing.is_null()) co_return std::nullopt;
  std::vector<std::string> names;
  for (const Field queue : Field(listing)["items"].items()) names.push_back(meta_of(queue).name);
  co_return names;
}

Task<Queue> find_queue(Client& client, Queue wanted) {
  std::vector<System> systems;
  if (wanted.system != System::volcano && !(co_await kueue_version(client)).empty()) systems.push_back(System::kueue);
  if (wanted.system != System::kueue && co_await client.serves(pod_groups(""))) systems.push_back(System::volcano);
  if (systems.empty() && wanted.system != System::either) co_return Queue{};
  if (systems.empty()) throw Error("the cluster has neither Kueue nor Volcano, so it has no queue " + wanted.name);
  std::vector<std::string> known;
  Queue unseen;
  for (const System system : systems) {
    const std::optional<std::vector<std::string>> names = co_await queue_names(client, system);
    if (!names && !unseen) unseen = {system, wanted.name};
    if (!names) continue;
    if (std::count(names->begin(), names->end(), wanted.name) > 0) co_return Queue{system, wanted.name};
    known.insert(known.end(), names->begin(), names->end());
  }
  if (unseen) co_return unseen;
  throw Error(fmt::format("the namespace {} has no queue \"{}\"; {}", client.namespace_name(), wanted.name,
                          known.empty() ? "it has none at all" : suggest(wanted.name, known)));
}

Task<QueueReport> report_on_workload(Client& client, std::string version, Json workload) {
  if (workload.is_null()) co_return QueueReport{};
  const Condition reserved = Conditions(workload)["QuotaReserved"];
  std::vector<std::string> parts;
  if (reserved.holds()) {
    for (const Field check : Field(workload)["status"]["admissionChecks"].items()) {
      if (check["state"].text() == "Ready") continue;
      parts.push_back(fmt::format("the check {} is {} {}", check["name"].text(), lower_case(check["state"].text()),
                                  check["message"].text()));
    }
  } else {
    parts = {co_await position_of(client, std::move(version), workload), reserved.message};
  }
  std::erase(parts, "");
  // With several flavors, it may be too large for only some of them.
  co_return QueueReport{std::string(trim(join(parts, "; "))),
                        !reserved.holds() && contains(reserved.message, "maximum capacity") &&
                            !contains(reserved.message, "unused quota"),
                        Field(workload)["spec"]["active"].json() == false};
}

QueueReport report_on_pod_group(Field group) {
  if (!group.exists()) return {};
  const Conditions conditions(group);
  return {conditions.empty() ? "Volcano's scheduler has not looked at it yet" : conditions["Unschedulable"].message};
}

}  // namespace muster::kube
