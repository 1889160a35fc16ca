#include "backend/kubernetes/kubernetes_backend.hpp"

#include <fmt/core.h>

#include "backend/capacity.hpp"
#include "backend/kubernetes/other_objects.hpp"
#include "backend/kubernetes/pod_replica.hpp"
#include "kube/service.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "process/agent_files.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/socket.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// While the API server is away, programs are stopped and started all the same. A successor can make sense of that.
constexpr Duration saving_patience = 2s;

class KubernetesBackend : public Backend {
 public:
  KubernetesBackend(const Plan& plan, const SessionOptions& options, BackendListener listener)
      : options_(options),
        listener_(std::move(listener)),
        first_plan_(plan),
        owner_{.session = plan.name,
               .namespace_name = options.namespace_name,
               .labels = plan.labels,
               .annotations = plan.annotations,
               .likeness = likeness_of(plan)} {
    for (const RoleSpec& role : plan.roles) {
      for (int index = 0; index < role.replicas; ++index) planned_pods_.insert(pod_name(plan.name, role, index));
    }
  }

  [[nodiscard]] Traits traits() const override { return {.runs_probes = true, .assigns_addresses_late = true}; }
  [[nodiscard]] Place place() const override {
    return {"kubernetes", owner_.namespace_name, client_ ? client_->config().server.text() : ""};
  }

  void check_descriptors(const Plan& plan) const override { require_descriptors(containers_of(plan)); }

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
    if (queue_of(plan).system == Queue::System::either) refuse_late_pods(plan);
    if (const std::size_t streams = containers_of(plan); streams > most_streams) {
      refuse(plan, "roles",
             fmt::format("its containers could need {} connections to the API server, over the limit of {}; split the "
                         "work into several sessions",
                         streams, most_streams));
    }
  }

  Task<> claim() override {
    const kube::ConfigChoice choice{options_.kubeconfig, options_.context, options_.namespace_name};
    // The session's own limits (start-up, lease, teardown) bound every request, so the client never gives up.
    client_ = std::make_unique<kube::Client>(co_await run_blocking([choice] { return kube::load_config(choice); }),
                                             listener_.notice, Duration::max());
    owner_.namespace_name = client_->namespace_name();
    BackendListener for_anchor = listener_;
    for_anchor.summary = [this] {
      Summary summary = listener_.summary();
      summary.queue = queue();
      return summary;
    };
    anchor_ = std::make_unique<Anchor>(*client_, owner_, options_, std::move(for_anchor));
    pods_ = std::make_unique<PodSet>(*client_, owner_, *anchor_, listener_, options_);
    co_await pods_->gang.find_queue(first_plan_);
    anchor_->take_custody(custody_);
    anchor_->on_taken_over = [this] {
      pods_->let_go();
      listener_.lost(anchor_->loss());
    };
    if (!options_.owner_deployment.empty()) co_await find_owner();
    pods_->makes_warm_pods = stay_.value_or(false);
    if (stay_) anchor_->use_warm_pods();
    // A claim that is cut short must not cost the user the idle pods.
    const AtExit count_them_as_there([this] {
      if (anchor_->was_idle() && !owner_.anchor_uid.empty() && !has_taken_stock_) pods_->idle_pods = planned_pods_;
    });
    co_await anchor_->claim();
    pods_->gang.heed_namespace();
    if (is_gang()) refuse_late_pods(first_plan_);
    if (anchor_->was_idle() || !anchor_->is_adopted()) {
      co_await (anchor_->was_idle() ? take_stock() : make_basics());
      pods_->not_seen_gone += static_cast<int>(options_.objects.size());
      co_return co_await create_other_objects(*client_, owner_, options_, listener_.notice);
    }
    // The predecessor may have made objects that this coordinator never hears of.
    ++pods_->not_seen_gone;
    if (is_gang()) pods_->gang.recover(co_await own_pods());
    co_await pods_->supply.look_at_nodes();
  }

  void take_custody(const Custody& custody) override { custody_ = custody; }
  void use_warm_replicas(bool stay) override { stay_ = stay; }

  [[nodiscard]] std::size_t untouched_replicas() const override { return pods_ ? pods_->idle_pods.size() : 0; }

  bool leave_idle(Duration time) override {
    if (!owner_.anchor_is_job)
      listener_.notice(
          "the pods are not kept, since without the right to create Jobs nothing would remove them in time");
    idle_time_ = time;
    return pods_->leaves_pods = owner_.anchor_is_job && !anchor_->loss();
  }

  [[nodiscard]] std::string inherited_state() const override { return anchor_->legacy().saved_state; }
  [[nodiscard]] std::int64_t epoch() const override { return anchor_->epoch(); }

  [[nodiscard]] bool is_gang() const override { return pods_ && pods_->gang.is_needed(); }
  [[nodiscard]] std::string queue() const override { return pods_ ? pods_->gang.queue().name : ""; }

  Task<> until_saved() override {
    try {
      if (!custody_.key.empty()) co_await race(anchor_->publish(), grace_period(saving_patience));
    } catch (const Error& error) {
      trace(fmt::format("the session goes on without its state having been saved: {}", error.what()));
    }
  }

  Task<> maintain() override {
    const auto keep_anchor = [this]() -> Task<> {
      try {
        co_await anchor_->keep();
        listener_.lost(anchor_->loss());
        if (anchor_->cut_off()) pods_->let_go();
      } catch (const Error& error) {
        listener_.lost(kube::cause_of(error));
      }
    };
    // A successor's lines do not wait for this, and it must not end the session for its sake.
    const auto make_sure_of_service = [this]() -> Task<> {
      try {
        if (anchor_->is_adopted()) co_await create_own_service();
      } catch (const Error& error) {
        listener_.notice(fmt::format("the session's own Service may be missing: {}", error.what()));
      }
    };
    co_await alongside(alongside(pods_->watch(), make_sure_of_service()), keep_anchor());
  }

  Task<> empty_out() override {
    co_await remove_objects();
    co_await anchor_->confirm(0s, anchor_->summary_version());
  }

  Task<> release() override {
    if (owner_.anchor_uid.empty()) co_return;
    if (pods_->leaves_pods) {
      if (co_await with_timeout(30s, anchor_->leave_idle(idle_time_))) co_return;
      throw Error("the pods could not be left idle; the cluster removes them at the end of the session's lease");
    }
    const auto limit = [this]() -> Task<> {
      if (pods_->stuck.empty() && !anchor_->cut_off()) co_await grace_period(55s);
      co_await sleep_for(5s);
    };
    if (co_await run_until(remove_the_rest(), limit())) co_return;
    std::vector<std::string> named = pods_->stuck;
    named.resize(std::min<std::size_t>(named.size(), 10));
    const std::size_t unnamed = pods_->stuck.size() - named.size();
    throw Error(fmt::format(
        "{}{} did not go in time; {}", named.empty() ? "the session's anchor" : "the pods " + join(named, ", "),
        unnamed == 0 ? "" : fmt::format(" and {} more", unnamed),
        owner_.anchor_is_job
            ? "the cluster goes on removing the session, at the latest from the end of its lease"
            : fmt::format("`muster delete {} -n {}` tries again", owner_.session, owner_.namespace_name)));
  }

  Task<> add_service(ServicePlan service) override {
    co_await create_service(service.name, exposed_service_manifest(owner_, service));
  }

  Task<> remove_service(std::string name) override {
    if (!services_.contains(name)) co_return;
    co_await client_->remove(services().path(name), {.uid = kube::meta_of(services_.at(name)).uid});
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
    return kube::endpoints_of(*client_, services_.at(service.name), node, listener_.notice);
  }

  /// A gang's pod that cannot be given other replicas' IP addresses later has their DNS names instead.
  [[nodiscard]] bool can_hold(const RoleSpec& role) const override {
    return is_gang() || (can_be_made_early(role) && !follows_an_end(role));
  }

  std::shared_ptr<Replica> make_replica(ReplicaRequest request) override {
    return std::make_shared<PodReplica>(*pods_, std::move(request));
  }

  void summary_changed() override {
    if (anchor_) anchor_->summary_changed();
  }

  [[nodiscard]] std::string stable_host(const RoleSpec& role, int index) const override {
    const std::string name = pod_host(owner_.session, role, index);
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

  [[nodiscard]] std::vector<Described> describe(
      const Plan& plan, const std::function<Evaluator(const RoleSpec&, int)>& evaluator) const override {
    Ownership owner = owner_;
    owner.anchor_uid = dry_run_uid;
    std::vector<Described> all;
    const auto add = [&](JsonObject object) { all.push_back({[object = std::move(object)](int) { return object; }}); };
    add(anchor_manifest(owner, options_.lease, {}));
    if (plan.makes_own_service) add(headless_service_manifest(owner));
    for (JsonObject& object : other_objects(owner, options_)) add(std::move(object));
    const std::string config_map = agent_config_map_name(owner, own_architecture());
    // The file is left out, since it would fill many screens.
    if (!plan.roles.empty()) add(agent_config_map_manifest(owner, config_map, ""));
    const AgentSetup agent{{.config_map = config_map}, std::string(64, '0'), "00000000", options_.lease};
    const auto add_services = [&](const std::string& unit) {
      for (const ServicePlan& service : services_of(plan, unit)) add(exposed_service_manifest(owner, service));
    };
    for (const TaskSpec& task : plan.tasks) add_services(task.name);
    const Queue queue = queue_of(plan);
    const auto group = std::make_shared<Group>(plan.name + "-00000000", static_cast<int>(planned_pods_.size()));
    if (queue.system == Queue::System::volcano) add(pod_group_manifest(owner, plan, queue, *group));
    for (const RoleSpec& role : plan.roles) {
      add_services(role.name);
      const auto make = [=, &role](int index) {
        JsonObject pod = pod_manifest(owner, {role, index, evaluator(role, index)}, agent).object;
        if (queue) enlist(pod, queue, group.get());
        return pod;
      };
      all.push_back({make, role.replicas});
    }
    return all;
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> objects(const Plan& plan) const override {
    std::vector<std::pair<std::string, std::string>> all{{owner_.anchor_is_job ? "Job" : "ConfigMap", plan.name}};
    if (plan.makes_own_service) all.emplace_back("Service", plan.name);
    for (const auto& made : pods_ ? pods_->supply.config_maps() : Labels()) all.emplace_back("ConfigMap", made.first);
    const auto add_services = [&](const std::string& unit) {
      for (const ServicePlan& service : services_of(plan, unit)) all.emplace_back("Service", service.name);
    };
    for (const TaskSpec& task : plan.tasks) add_services(task.name);
    for (const RoleSpec& role : plan.roles) {
      add_services(role.name);
      for (int index = 0; index < role.replicas; ++index) all.emplace_back("Pod", pod_name(plan.name, role, index));
    }
    return all;
  }

 private:
  [[nodiscard]] kube::Collection services() const { return {"v1", "services", owner_.namespace_name}; }

  static void refuse_late_pods(const Plan& plan) {
    for (const RoleSpec& role : plan.roles) {
      if (role.parallelism.value_or(role.replicas) >= role.replicas) continue;
      refuse(plan, "roles." + role.name,
             "a queue admits all of a session's pods together, so `parallelism` cannot be below `completions`; raise "
             "it, or use --via operator");
    }
  }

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

  Task<> make_basics() {
    co_await with_scope([this](Scope& scope) {
      scope.spawn(pods_->supply.look_at_nodes());
      return create_own_service();
    });
  }

  Task<JsonArray> own_pods() {
    co_return (co_await client_->list(kube::pods(owner_.namespace_name), owned_by_anchor(owner_.anchor_uid))).items;
  }

  /// Pods that were admitted together, or that are to be, can serve only all together and in the same queue.
  [[nodiscard]] bool is_whole_or_no_gang(const JsonArray& idle) const {
    const auto is_in_group = [](const Json& pod) { return kube::meta_of(pod).annotations.contains(group_annotation); };
    if (!is_gang()) return std::none_of(idle.begin(), idle.end(), is_in_group);
    const auto fits = [&](const Json& object) {
      const kube::Pod pod = kube::read_pod(object);
      const RoleSpec* role = find_role(first_plan_, pod.meta.label(label::role));
      return role != nullptr && planned_pods_.contains(pod.meta.name) && !pod.meta.deleting && !pod.has_finished() &&
             pod.meta.annotation(group_annotation).ends_with(fmt::format("/{}", idle.size())) &&
             (pod.meta.label(kueue_queue) == queue() || pod.meta.annotation(volcano_queue) == queue()) &&
             misfit(pod_note_from(pod.meta.annotation(note_annotation)).design, design_of(*role)).empty();
    };
    return idle.size() == planned_pods_.size() && std::all_of(idle.begin(), idle.end(), fits);
  }

  /// Finds out what an idle anchor owns, and removes the pods that this session has no use for.
  Task<> take_stock() {
    ++pods_->not_seen_gone;
    const http::Query owned = owned_by_anchor(owner_.anchor_uid);
    std::vector<kube::Meta> needless;
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(pods_->supply.look_at_nodes());
      scope.spawn([&]() -> Task<> {
        for (Json& service : (co_await client_->list(services(), owned)).items) {
          if (const kube::Meta meta = kube::meta_of(service); !meta.deleting) services_[meta.name] = std::move(service);
        }
        co_await create_own_service();
      });
      const JsonArray idle = co_await own_pods();
      const bool may_serve = is_whole_or_no_gang(idle);
      if (may_serve) pods_->gang.recover(idle);
      for (const Json& pod : idle) {
        const kube::Meta meta = kube::meta_of(pod);
        may_serve&& planned_pods_.contains(meta.name) ? void(pods_->idle_pods.insert(meta.name))
                                                      : needless.push_back(meta);
      }
    });
    has_taken_stock_ = true;
    pods_->not_seen_gone += static_cast<int>(services_.size());
    const std::size_t found = pods_->idle_pods.size();
    if (found < planned_pods_.size() || !needless.empty()) {
      listener_.notice(
          fmt::format("this run needs {}, and {} idle, so muster makes {} and removes {}",
                      counted(std::ssize(planned_pods_), "pod"),
                      found + needless.size() == 1 ? "1 was" : fmt::format("{} were", found + needless.size()),
                      planned_pods_.size() - found, needless.size()));
    }
    co_await with_scope([&](Scope& scope) -> Task<> {
      for (const kube::Meta& pod : needless) scope.spawn(remove_idle_pod(*client_, pod));
      co_return;
    });
  }

  Task<> create_own_service() {
    if (first_plan_.makes_own_service) co_await create_service(owner_.session, headless_service_manifest(owner_));
  }

  Task<> find_owner() {
    const std::string& name = options_.owner_deployment;
    try {
      const Json found =
          co_await client_->get(kube::Collection{"apps/v1", "deployments", owner_.namespace_name}.path(name));
      owner_.anchor_owners.emplace_back(kube::owner_reference(found));
    } catch (const kube::ApiError& error) {
      listener_.notice(fmt::format("the session is not tied to the Deployment {}: {}", name, error.what()));
    }
  }

  Task<> create_service(std::string name, JsonObject manifest) {
    if (stay_ && services_.contains(name)) co_return;
    const auto create = [&]() -> Task<> {
      Json created = co_await pods_->create(services(), manifest);
      services_[name] = std::move(created);
    };
    co_await stoppable(create(), sleep_for(3s));
  }

  Task<> remove_objects() {
    // If a removal is refused, the garbage collector removes the object together with the anchor.
    const auto attempt = [](Task<> removal) -> Task<> {
      try {
        co_await removal;
      } catch (const kube::ApiError& error) {
        trace(fmt::format("an object is left to the garbage collector: {}", error.what()));
      }
    };
    const auto remove_services = [this]() -> Task<> {
      while (!services_.empty()) co_await remove_service(services_.begin()->first);
    };
    co_await with_scope([&](Scope& scope) {
      scope.spawn(attempt(pods_->supply.remove()));
      return attempt(remove_services());
    });
  }

  Task<> remove_the_rest() {
    co_await remove_objects();
    co_await anchor_->release(pods_->not_seen_gone == 0);
  }

  const SessionOptions& options_;
  BackendListener listener_;
  Plan first_plan_;
  Ownership owner_;
  Custody custody_;
  /// The names of the pods of its first plan.
  std::set<std::string> planned_pods_;
  /// It is set if the session uses warm pods.
  std::optional<bool> stay_;
  bool has_taken_stock_ = false;
  Duration idle_time_{};
  std::unique_ptr<kube::Client> client_;
  std::unique_ptr<Anchor> anchor_;
  std::unique_ptr<PodSet> pods_;
  /// By name.
  std::map<std::string, Json> services_;
};

}  // namespace

std::unique_ptr<Backend> make_kubernetes_backend(const Plan& plan, const SessionOptions& options,
                                                 BackendListener listener) {
  return std::make_unique<KubernetesBackend>(plan, options, std::move(listener));
}

}  // namespace muster
