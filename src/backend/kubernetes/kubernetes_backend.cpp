#include "backend/kubernetes/kubernetes_backend.hpp"

#include <fmt/core.h>

#include "backend/capacity.hpp"
#include "backend/kubernetes/entrypoint.hpp"
#include "backend/kubernetes/pod_replica.hpp"
#include "kube/service.hpp"
#include "kube/watch.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "runtime/socket.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

class KubernetesBackend : public Backend {
 public:
  KubernetesBackend(const Plan& plan, const SessionOptions& options, kube::Notice notice)
      : options_(options),
        notice_(std::move(notice)),
        owner_{plan.name, options.namespace_name, plan.labels, plan.annotations} {}

  void check(const Plan& plan) const override {
    if (options_.lease < 2s) throw InputError("the lease must be at least 2s");
    for (const RoleSpec& role : plan.roles) {
      const std::string key = "roles." + role.name;
      if (role.main.image.empty()) refuse(plan, key + ".image", "a role needs an image, unless it runs with --local");
      if (const std::string last = pod_name(plan.name, role, role.replicas - 1); !is_dns_label(last)) {
        refuse(plan, key,
               fmt::format("the pod name \"{}\" is over 63 characters or not a DNS label; shorten the names", last));
      }
      check_services(plan, key, role.name);
    }
    for (const TaskSpec& task : plan.tasks) check_services(plan, "tasks." + task.name, task.name);
    if (const std::size_t streams = streams_of(plan); streams > most_streams) {
      refuse(plan, "roles",
             fmt::format("logs and tasks would hold {} connections to the API server, over the limit of {}; split the "
                         "work into several sessions",
                         streams, most_streams));
    }
  }

  Task<> claim() override {
    const kube::ConfigChoice choice{options_.kubeconfig, options_.context, options_.namespace_name};
    // The session's own limits (start-up, lease, teardown) bound every request, so the client never gives up.
    client_ = std::make_unique<kube::Client>(co_await run_blocking([choice] { return kube::load_config(choice); }),
                                             notice_, Duration::max());
    owner_.namespace_name = client_->namespace_name();
    anchor_ = std::make_unique<Anchor>(*client_, owner_, options_, notice_);
    pods_ = std::make_unique<PodSet>(*client_, owner_, *anchor_, notice_, options_.exec_via_kubectl);
    if (!options_.owner_deployment.empty()) co_await find_owner();
    co_await anchor_->claim();
    co_await with_scope([this](Scope& scope) {
      scope.spawn(look_at_runtimes());
      return create_service(owner_.session, [this] { return headless_service_manifest(owner_); });
    });
  }

  Task<> maintain(std::function<void(const Error&)> lost) override {
    const auto reporting = [&](Task<> duty) -> Task<> {
      try {
        co_await duty;
        throw Error(anchor_->loss());
      } catch (const Error& error) {
        lost(error);
      }
    };
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(reporting(anchor_->keep()));
      scope.spawn(reporting(watch_pods()));
      co_await watch_warnings();
    });
  }

  Task<> release() override {
    if (owner_.anchor_uid.empty()) co_return;
    const auto limit = [this]() -> Task<> {
      if (pods_->stuck.empty() && !anchor_->cut_off()) co_await grace_period(55s);
      co_await sleep_for(5s);
    };
    if (co_await run_until(remove_the_rest(), limit())) co_return;
    throw Error(fmt::format("{} did not go in time; {}",
                            pods_->stuck.empty() ? "the session's anchor" : "the pods " + join(pods_->stuck, ", "),
                            owner_.anchor_is_job
                                ? "the cluster goes on removing the session, at the latest from the end of its lease"
                                : "`muster delete " + owner_.session + "` tries again"));
  }

  Task<> add_service(ServicePlan service) override {
    co_await create_service(service.name, [&] { return exposed_service_manifest(owner_, service); });
  }

  Task<> remove_service(std::string name) override {
    if (!services_.contains(name)) co_return;
    co_await client_->remove(services().path(name), {.uid = Field(services_.at(name))["metadata"]["uid"].text()});
    // A load balancer holds its Service until it is gone itself.
    const auto removed = services_.extract(name);
    if (removed && Field(removed.mapped())["spec"]["type"].text() != "LoadBalancer") --pods_->not_seen_gone;
  }

  Task<Endpoints> exposed(ServicePlan service) override {
    if (!services_.contains(service.name)) throw Error("the Service " + service.name + " is gone");
    kube::NodeChoice node{.given = options_.node_address};
    for (const auto& [name, replica] : pods_->replicas) {
      const bool serves =
          replica->role() == service.role && service.replica.value_or(replica->index()) == replica->index();
      if (!serves || replica->node_address().empty()) continue;
      node.name = replica->status.node;
      node.internal = replica->node_address();
    }
    return kube::endpoints_of(*client_, services_.at(service.name), node, notice_);
  }

  std::shared_ptr<Replica> make_replica(ReplicaRequest request) override {
    return std::make_shared<PodReplica>(*pods_, std::move(request));
  }

  void publish(const JsonObject& summary) override {
    if (anchor_) anchor_->publish(to_json_text(summary));
  }

  [[nodiscard]] std::string stable_host(const RoleSpec& role, int index) const override {
    const std::string name = pod_name(owner_.session, role, index) + "." + owner_.session;
    return owner_.namespace_name.empty() ? name : name + "." + owner_.namespace_name + ".svc";
  }

  [[nodiscard]] std::string coordinator_host() const override {
    return client_ ? client_->local_host() : "coordinator";
  }
  int port(const std::string&, int declared) override { return declared; }
  [[nodiscard]] std::string variable(const std::string& name) const override { return variable_in_pod(name); }
  [[nodiscard]] std::string workspace(const RoleSpec&, int) const override { return pod_workspace; }
  [[nodiscard]] std::string volume_path(const RoleSpec&, int, const Volume& volume) const override {
    return volume.path;
  }
  [[nodiscard]] bool is_local() const override { return false; }
  [[nodiscard]] std::string namespace_name() const override { return owner_.namespace_name; }
  [[nodiscard]] std::string anchor_kind() const override { return owner_.anchor_is_job ? "Job" : "ConfigMap"; }
  [[nodiscard]] std::string server() const override { return client_ ? client_->config().server.text() : ""; }

 private:
  [[nodiscard]] kube::Collection services() const { return {"v1", "services", owner_.namespace_name}; }

  static void check_services(const Plan& plan, const std::string& key, const std::string& unit) {
    std::set<std::string> names{plan.name};
    for (const ServicePlan& service : services_of(plan, unit)) {
      if (is_dns_label(service.name) && names.insert(service.name).second) continue;
      refuse(plan, key + ".expose",
             fmt::format("the Service's name \"{}\" must be a DNS label of up to 63 characters, and differ from the "
                         "session's and the others'",
                         service.name));
    }
  }

  Task<> find_owner() {
    const std::string& name = options_.owner_deployment;
    try {
      const Json found =
          co_await client_->get(kube::Collection{"apps/v1", "deployments", owner_.namespace_name}.path(name));
      owner_.anchor_owners.emplace_back(kube::owner_reference(found));
    } catch (const kube::ApiError& error) {
      notice_(fmt::format("the session is not tied to the Deployment {}: {}", name, error.what()));
    }
  }

  /// A few nodes stand for all. Most accounts may not see them, and their clusters get the benefit of the doubt.
  Task<> look_at_runtimes() {
    try {
      const Json nodes = co_await client_->get("/api/v1/nodes?limit=5");
      for (const Field node : Field(nodes)["items"].items()) {
        if (drops_last_output(node["status"]["nodeInfo"]["containerRuntimeVersion"].text())) owner_.drops_output = true;
      }
    } catch (const kube::ApiError& error) {
      trace(fmt::format("the nodes' container runtime is unknown: {}", error.what()));
    }
  }

  Task<> create_service(std::string name, std::function<JsonObject()> manifest) {
    const auto create = [&]() -> Task<> {
      Json created = co_await pods_->create(services(), manifest);
      services_[name] = std::move(created);
    };
    co_await stoppable(create(), sleep_for(3s));
  }

  Task<> remove_the_rest() {
    // What is refused here, the garbage collector removes with the anchor.
    try {
      while (!services_.empty()) co_await remove_service(services_.begin()->first);
    } catch (const kube::ApiError& error) {
      trace(fmt::format("a Service is left to the garbage collector: {}", error.what()));
    }
    co_await anchor_->release(pods_->not_seen_gone == 0);
  }

  [[nodiscard]] PodReplica* replica_named(const std::string& name) const {
    const auto found = pods_->replicas.find(name);
    return found == pods_->replicas.end() ? nullptr : found->second;
  }

  Task<> watch_pods() {
    kube::WatchHandlers handlers{.changed =
                                     [this](const Json& pod) {
                                       if (auto* replica = replica_named(Field(pod)["metadata"]["name"].text()))
                                         replica->pod_changed(pod);
                                     },
                                 .removed =
                                     [this](const std::string& name, const std::string& uid) {
                                       if (auto* replica = replica_named(name)) replica->pod_removed(uid);
                                     },
                                 .listed =
                                     [this, first = true]() mutable {
                                       if (std::exchange(first, false)) return;
                                       for (const auto& [name, replica] : pods_->replicas) replica->pods_listed();
                                     }};
    const std::string selector = fmt::format("{}={}", label::anchor, owner_.anchor_uid);
    co_await kube::watch(*client_, kube::pods(owner_.namespace_name), {{"labelSelector", selector}},
                         std::move(handlers));
  }

  /// Events cannot be selected by label, so the namespace's are watched, and only while a pod is slow to start.
  Task<> watch_warnings() {
    const auto until_unready = [this](bool wanted) {
      return pods_->unready_changed.until([this, wanted] { return (pods_->unready > 0) == wanted; });
    };
    const kube::WatchHandlers handlers{.changed = [this](const Json& event) {
      const Field pod = Field(event)["involvedObject"];
      if (auto* replica = replica_named(pod["name"].text()))
        replica->warned(pod["uid"].text(), kube::read_warning(event));
    }};
    try {
      while (true) {
        co_await until_unready(true);
        if (co_await with_timeout(2s, until_unready(false))) continue;
        co_await race(until_unready(false), kube::watch(*client_, {"v1", "events", owner_.namespace_name},
                                                        {{"fieldSelector", kube::pod_warnings}}, handlers));
      }
    } catch (const Error& error) {
      notice_(fmt::format("without events, failing mounts and probes cannot be explained: {}", error.what()));
    }
  }

  const SessionOptions& options_;
  kube::Notice notice_;
  Ownership owner_;
  std::unique_ptr<kube::Client> client_;
  std::unique_ptr<Anchor> anchor_;
  std::unique_ptr<PodSet> pods_;
  /// By name.
  std::map<std::string, Json> services_;
};

}  // namespace

std::unique_ptr<Backend> make_kubernetes_backend(const Plan& plan, const SessionOptions& options, kube::Notice notice) {
  return std::make_unique<KubernetesBackend>(plan, options, std::move(notice));
}

}  // namespace muster
