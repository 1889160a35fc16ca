#include "drivers/mars/cupid_deployer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "kube/diagnosis.hpp"
#include "kube/watch.hpp"
#include "runtime/socket.hpp"
#include "runtime/worker.hpp"

namespace muster::mars {
namespace {
using namespace std::chrono_literals;

class Deployer {
 public:
  Deployer(kube::Client& client, Cupid cupid, kube::Notice notice)
      : client_(client), cupid_(std::move(cupid)), notice_(std::move(notice)) {}

  Task<Labels> run(Duration timeout) {
    const auto work = [&]() -> Task<> {
      if (!co_await with_timeout(timeout > 0s ? timeout : Duration::max(),
                                 with_scope([this](Scope& scope) { return create_all(scope); }))) {
        throw Error(
            fmt::format("the cluster was not ready within the timeout of {}: {}", format_duration(timeout), obstacle_));
      }
      made_.clear();
    };
    co_await finally(work(), undo(), 1min);
    Labels addresses;
    for (const std::string& part : cupid_.parts()) {
      const Labels pods = ready(part);
      if (part == "worker" || pods.empty()) continue;
      addresses[part] =
          cupid_.port_of(part) == 0 ? pods.begin()->second : join_host_port(pods.begin()->second, cupid_.port_of(part));
    }
    co_return addresses;
  }

 private:
  struct Made {
    std::string path;
    Json object;
  };

  /// Creates an object and remembers it, even if cancellation comes while the request is under way.
  Task<> create(kube::Collection collection, JsonObject object) {
    const auto request = [&]() -> Task<> {
      Json created = co_await client_.create(collection, std::move(object));
      made_.push_back({collection.path(kube::meta_of(created).name), std::move(created)});
    };
    co_await stoppable(request(), sleep_for(3s));
  }

  Task<> create_unless_there(kube::Collection collection, JsonObject object) {
    try {
      co_await create(collection, std::move(object));
    } catch (const kube::ApiError& error) {
      // If the account may not make namespaces, an administrator must have made this one.
      if (error.reason != "AlreadyExists" && !(error.is_denied() && collection.plural == "namespaces")) throw;
    }
  }

  Task<> create_part(std::string part) {
    const Labels workers = ready("worker");
    const std::string dump = to_json_text(cupid_.controller_to_show(part, workers)) + "\n";
    try {
      co_await run_blocking([path = "pod_" + controller_name(part) + ".json", dump] { replace_file(path, dump); });
    } catch (const Error& error) {
      notice_(error.what());
    }
    co_await create({"v1", "replicationcontrollers", client_.namespace_name()}, cupid_.controller(part, workers));
    controllers_[part] = made_.back().object;
  }

  Task<> create_all(Scope& scope) {
    const std::string& place = client_.namespace_name();
    co_await create_unless_there(
        {"v1", "namespaces"},
        {{"apiVersion", "v1"}, {"kind", "Namespace"}, {"metadata", json_object({{"name", place}})}});
    const std::size_t first_inside = made_.size();
    co_await create_unless_there({"rbac.authorization.k8s.io/v1", "roles", place}, cupid_.role());
    co_await create_unless_there({"rbac.authorization.k8s.io/v1", "rolebindings", place}, cupid_.role_binding());
    scope.spawn(watch_pods(scope));
    for (const std::string& part : cupid_.parts()) {
      if (part == "coordinator") co_await await_ready("worker");
      co_await create_part(part);
    }
    for (const std::string& part : cupid_.parts()) co_await await_ready(part);
    co_await tie_to_scheduler(first_inside);
    scope.cancel("the cluster is ready");
  }

  /// Makes the scheduler's controller own the rest, so that deleting `marsscheduler` removes all of it.
  Task<> tie_to_scheduler(std::size_t first) {
    JsonArray owners;
    owners.emplace_back(kube::owner_reference(controllers_.at("scheduler")));
    try {
      for (std::size_t at = first; at < made_.size(); ++at) {
        if (made_[at].object != controllers_.at("scheduler"))
          co_await client_.patch(made_[at].path, {{"metadata", JsonObject{{"ownerReferences", owners}}}});
      }
    } catch (const kube::ApiError& error) {
      notice_(fmt::format("its objects will have to be deleted one by one: {}", error.what()));
    }
  }

  Task<> undo() {
    while (!made_.empty()) {
      const Made last = std::move(made_.back());
      made_.pop_back();
      try {
        co_await client_.remove(last.path, {.uid = kube::meta_of(last.object).uid});
      } catch (const Error& error) {
        notice_(fmt::format("{} stays: {}", last.path, error.what()));
      }
    }
  }

  [[nodiscard]] bool is_blacklisted(const kube::Pod& pod) const {
    const std::vector<std::string>& nodes = cupid_.settings.node_blacklist;
    return std::count(nodes.begin(), nodes.end(), pod.node) > 0;
  }

  /// Cupid's scheduler does not heed node affinity, so a pod on a blacklisted node has to be deleted.
  Task<> evict(kube::Pod pod) {
    notice_(fmt::format("deleting {}, which has landed on the blacklisted node {}", pod.meta.name, pod.node));
    co_await client_.remove(kube::pods(client_.namespace_name()).path(pod.meta.name), {.uid = pod.meta.uid});
  }

  Task<> watch_pods(Scope& scope) {
    std::set<std::string> evicted;
    const kube::WatchHandlers handlers{
        .changed =
            [&](const Json& object) {
              const kube::Pod pod = kube::read_pod(object);
              const std::string& uid = pod.meta.uid;
              pods_[uid] = pod;
              const bool ours = std::any_of(controllers_.begin(), controllers_.end(),
                                            [&](const auto& entry) { return is_of(entry.first, pod); });
              if (ours && is_blacklisted(pod) && evicted.insert(uid).second) scope.spawn(evict(pod));
              changed_.notify();
            },
        .removed = [this](const std::string&, const std::string& uid) { pods_.erase(uid); }};
    co_await kube::watch(client_, kube::pods(client_.namespace_name()), {{"labelSelector", service_type_label}},
                         handlers);
  }

  /// An earlier cluster's pods may still be on their way out.
  [[nodiscard]] bool is_of(const std::string& part, const kube::Pod& pod) const {
    if (!controllers_.contains(part) || pod.meta.deleting ||
        pod.meta.label(service_type_label) != controller_name(part))
      return false;
    return pod.meta.owners.empty() || pod.meta.is_owned_by(kube::meta_of(controllers_.at(part)).uid);
  }

  /// The IP addresses of a part's ready pods, by pod name.
  [[nodiscard]] Labels ready(const std::string& part) const {
    Labels found;
    for (const auto& [uid, pod] : pods_) {
      const bool is_ready = pod.conditions["Ready"].holds() && (pod.reason.empty() || pod.reason == "CupidStarted");
      if (is_of(part, pod) && is_ready && !is_blacklisted(pod)) found[pod.meta.name] = pod.ip;
    }
    return found;
  }

  Task<> await_ready(std::string part) {
    const std::size_t needed = part == "worker" ? cupid_.settings.min_workers : cupid_.settings.parts.at(part).replicas;
    while (ready(part).size() < needed) {
      std::string obstacle = fmt::format("{} of {} {} pods are ready", ready(part).size(), needed, part);
      std::string why;
      for (const auto& [uid, pod] : pods_) {
        if (!is_of(part, pod)) continue;
        const kube::PodState state = kube::diagnose(pod, controller_name(part));
        if (state.exit && state.exit->kind == Exit::Kind::unavailable)
          throw Error(pod.meta.name + " " + state.exit->reason());
        if (!state.ready) why = ": " + (state.exit ? state.exit->reason() : sentence(state.waiting));
      }
      obstacle += why;
      if (std::exchange(obstacle_, obstacle) != obstacle) notice_(obstacle);
      co_await changed_.wait();
    }
  }

  kube::Client& client_;
  Cupid cupid_;
  kube::Notice notice_;
  std::vector<Made> made_;
  std::map<std::string, Json> controllers_;
  std::map<std::string, kube::Pod> pods_;
  std::string obstacle_ = "its objects could not all be made";
  Notifier changed_;
};

}  // namespace

Task<Labels> deploy(kube::Client& client, Cupid cupid, Duration timeout, kube::Notice notice) {
  Deployer deployer(client, std::move(cupid), std::move(notice));
  co_return co_await deployer.run(timeout);
}

}  // namespace muster::mars
