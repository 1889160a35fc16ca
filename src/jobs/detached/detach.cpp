#include "jobs/detached/detach.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "agent/protocol/handshake.hpp"
#include "backend/kubernetes/anchor.hpp"
#include "backend/kubernetes/other_objects.hpp"
#include "jobs/cluster/job_logs.hpp"
#include "jobs/detached/coordinator_pod.hpp"
#include "jobs/detached/kit.hpp"
#include "jobs/detached/layout.hpp"
#include "jobs/inspect/doctor.hpp"
#include "kube/queues.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "process/agent_files.hpp"
#include "runtime/worker.hpp"
#include "status/report.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using namespace detached;

constexpr Duration usual_keeping_time = 24h;

Ownership ownership_of(const Order& order) {
  const Plan& plan = order.plan;
  if (find_role(plan, role) != nullptr)
    refuse(plan, fmt::format("roles.{}", role), "in a detached session this name is the coordinator's");
  if (plan.name.size() > 54) refuse(plan, "name", "a detached session's name has at most 54 characters");
  std::ignore = Coordinator(plan, order.options);  // Making a coordinator checks the plan.
  Likeness likeness = likeness_of(plan);
  // The coordinator's pod borrows the labels of the job's, but no Service of the job may lead to it.
  for (const std::string& text : order.options.objects) {
    const Json object = parse_json(text).value_or(nullptr);
    const Labels selector = Field(object)["spec"]["selector"].text_map();
    const Labels& own = likeness.labels;
    if (!selector.empty() && std::includes(own.begin(), own.end(), selector.begin(), selector.end()))
      likeness.labels.erase(selector.begin()->first);
  }
  return {.session = plan.name,
          .namespace_name = order.options.namespace_name,
          .labels = plan.labels,
          .annotations = plan.annotations,
          .blocks_anchor = false,
          .likeness = std::move(likeness)};
}

[[noreturn]] void refuse_architecture(const std::string& who_has, const std::string& theirs) {
  throw InputError(fmt::format("this muster is built for {}, but {} {}, so it cannot run in the job's image; {}",
                               own_architecture(), who_has, theirs, how_to_name_an_image));
}

Keeping keeping_for(const Plan& plan, const DetachOptions& options) {
  if (!options.store.empty()) {
    if (!is_label_key(options.store + "/a")) throw InputError("\"" + options.store + "\" is not a claim's name");
    const std::string time = format_time(std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()));
    return {.store = {options.store,
                      fmt::format("muster/{}/{}-{}", plan.name, replace_all(time, ":", ""), random_token(4))}};
  }
  const bool collects =
      std::any_of(plan.roles.begin(), plan.roles.end(), [](const RoleSpec& each) { return !each.collect.empty(); });
  if (collects && options.keep_results == 0s)
    throw InputError("with --keep-results 0, the results that `collect` names could never be fetched");
  return {options.keep_results.value_or(collects ? usual_keeping_time : 0s)};
}

/// One hand-over of a session to a coordinator in a pod.
class Handover {
 public:
  /// It checks all that can be checked without a cluster.
  Handover(Order order, const DetachOptions& options) : order_(std::move(order)), owner_(ownership_of(order_)) {
    order_.keeping = keeping_for(order_.plan, options);
    order_.state_key = agent::new_secret_key();
    const JobImage own = image_of(order_.plan);
    pod_ = {.image = options.coordinator.image, .pull_secrets = options.coordinator.pull_secrets};
    if (own.image.empty()) owner_.likeness.image = pod_.image;
    if (order_.keeping.is_stored()) {
      // It writes to the claim as the job's own pods would.
      pod_.claim = options.store;
      pod_.is_restricted = false;
      pod_.user = own.user;
    }
    if (!pod_.image.empty()) return;
    if (own.image.empty())
      throw InputError(
          fmt::format("a session without roles has no image for its coordinator; {}", how_to_name_an_image));
    if (!own.architecture.empty() && own.architecture != own_architecture())
      refuse_architecture("the job's pods ask for", own.architecture);
    pod_.image = own.image;
    pod_.pull_policy = own.pull_policy;
    pod_.pull_secrets.insert(pod_.pull_secrets.end(), own.pull_secrets.begin(), own.pull_secrets.end());
    pod_.command = command_in_kit();
    if (own.pull_secrets.empty()) job_account_ = own.service_account.empty() ? "default" : own.service_account;
  }

  Task<std::vector<JsonObject>> describe() {
    owner_.anchor_uid = dry_run_uid;
    co_await settle_order();
    // The agent's file is left out, since it would fill many screens.
    std::vector<JsonObject> objects = companions("");
    for (JsonObject& object : for_replacing({})) objects.push_back(std::move(object));
    objects.push_back(pod_manifest(owner_, pod_));
    co_return objects;
  }

  Task<Keeping> run(kube::Client& client, kube::Notice notice) {
    const SessionOptions options = order_.options;
    const Summary summary{.type = order_.plan.type, .gpus_requested = gpus_of(order_.plan)};
    Anchor anchor(client, owner_, options,
                  {.notice = notice, .summary = [&summary]() -> const Summary& { return summary; }});
    admission_ = &anchor.admission;
    const auto in_time = [&]() -> Task<> {
      if (co_await run_until(hand_over(client, anchor, notice), run_out_of_time())) co_return;
      throw Error(fmt::format("the coordinator did not start within the timeout of {}: {}",
                              format_duration(options.timeout), why_it_waits()));
    };
    // This leaves the anchor alone once the coordinator has taken it over.
    const auto undo = [&]() -> Task<> {
      co_await anchor.release();
      if (!anchor.taken_over() && !owner_.anchor_uid.empty())
        co_await await_no_pods(client, owner_.namespace_name, owner_.anchor_uid);
    };
    co_await finally(in_time(), undo(), 1min);
    co_return order_.keeping;
  }

 private:
  [[nodiscard]] bool brings_muster() const { return !pod_.command.empty(); }

  /// With an image that has muster, a small order travels in a Secret, and then the client needs no exec.
  Task<> settle_order() {
    order_.options.inherited_anchor = owner_.anchor_uid;
    Store& store = order_.keeping.store;
    if (order_.keeping.is_stored())
      store = {store.claim, store.path, pod_.image, pod_.pull_secrets, pod_.user, owner_.likeness.labels};
    order_ = co_await run_blocking([order = order_]() mutable {
      make_results_portable(order.plan, std::filesystem::current_path());
      return order;
    });
    choices_ = co_await settle_choices(order_.plan);
    if (!brings_muster())
      secret_ = co_await run_blocking([order = order_, choices = choices_] { return pack_for_secret(order, choices); });
    pod_.has_kit = !secret_;
  }

  [[nodiscard]] std::vector<JsonObject> companions(std::string_view agent) const {
    std::vector<JsonObject> objects = account_manifests(owner_, order_.plan, pod_);
    if (secret_) objects.push_back(secret_manifest(owner_, *secret_));
    if (brings_muster()) objects.push_back(agent_config_map_manifest(owner_, pod_name(owner_.session), agent));
    return objects;
  }

  [[nodiscard]] std::vector<JsonObject> for_replacing(const Labels& digests) const {
    std::vector<JsonObject> objects;
    if (pod_.has_kit && Coordinator::spare_keepers(order_.plan).empty()) return objects;
    if (pod_.has_kit) objects.push_back(secret_manifest(owner_, {{kit_key, base64_encode(kit_key_of(order_))}}));
    objects.push_back(replica_set_manifest(owner_, pod_, order_.plan, digests));
    return objects;
  }

  /// The pod has a node first, so that its controller is sure to find it, and makes no second one.
  Task<> arrange_replacement(kube::Client& client, Labels digests, kube::Notice notice) {
    co_await changed_.until([this] { return !seen_.node.empty(); });
    std::vector<JsonObject> objects = for_replacing(digests);
    try {
      if (objects.empty()) throw Error("no role has a command, so no replica can keep a spare of its files");
      for (JsonObject& object : objects) co_await create(client, std::move(object));
    } catch (const Error& error) {
      notice(fmt::format("the coordinator's pod will not be replaced if it is lost: {}", error.what()));
    }
  }

  /// Most accounts may not see nodes. The pod's own selector then keeps it from the wrong ones.
  static Task<> check_architecture(kube::Client& client) {
    const std::string selector = fmt::format("{}={}", architecture_label, own_architecture());
    const Json alike =
        co_await client.look(http::with_query("/api/v1/nodes", {{"limit", "1"}, {"labelSelector", selector}}));
    if (alike.is_null() || !Field(alike)["items"].items().empty()) co_return;
    const Json any = co_await client.look("/api/v1/nodes?limit=1");
    for (const Field node : Field(any)["items"].items())
      refuse_architecture("the cluster's nodes are", kube::meta_of(node).label(architecture_label));
  }

  /// The cluster gives the job's pods the pull secrets of their account, but the coordinator has an account of its own.
  Task<> borrow_pull_secrets(kube::Client& client) {
    if (job_account_.empty()) co_return;
    const Json account =
        co_await client.look(kube::Collection{"v1", "serviceaccounts", owner_.namespace_name}.path(job_account_));
    for (const Field secret : Field(account)["imagePullSecrets"].items())
      pod_.pull_secrets.push_back(secret["name"].text());
  }

  Task<> create(kube::Client& client, JsonObject object) {
    const Json json = object;
    const kube::Collection collection{Field(json)["apiVersion"].text(), lower_case(Field(json)["kind"].text()) + "s",
                                      owner_.namespace_name};
    const std::string name = pod_name(owner_.session);
    if (!co_await await_leftover(client, owner_, collection, name))
      throw NameTaken(fmt::format("{} exists already, and is not muster's", collection.path(name)));
    co_await admission_->create(collection, object);
  }

  /// The coordinator's first write to the anchor makes it the holder.
  Task<> hand_over(kube::Client& client, Anchor& anchor, kube::Notice notice) {
    if (brings_muster()) co_await check_architecture(client);
    co_await borrow_pull_secrets(client);
    Queue queue = queue_of(order_.plan);
    if (queue) queue = co_await kube::find_queue(client, queue);
    settle_queue(order_.plan, queue);
    co_await anchor.claim();
    if (!owner_.anchor_is_job)
      throw Error("a detached session needs the right to create Jobs, and a Job as its anchor");
    if (!queue && !anchor.default_queue().empty()) queue = {Queue::System::kueue, anchor.default_queue()};
    pod_.queue_rules = co_await granted_queue_rules(client, queue.system);
    if (anchor.was_suspended() && queue.system == Queue::System::kueue) join_queue(pod_, order_.plan, queue.name);
    co_await race(anchor.keep(), start_pod(client, notice));
    co_await anchor.confirm();
    if (anchor.taken_over()) co_return;
    if (state_.exit) throw Error(co_await failure(client, *state_.exit));
    throw CausedError(anchor.loss());
  }

  /// It returns only if the pod has ended.
  Task<> start_pod(kube::Client& client, kube::Notice notice) {
    co_await settle_order();
    // The coordinator has no right to make these, and their contents stay out of its order.
    co_await create_other_objects(client, owner_, order_.options, notice);
    for (JsonObject& object : companions(packed_agent(own_architecture()))) co_await create(client, std::move(object));
    co_await create(client, pod_manifest(owner_, pod_));
    const auto has_ended = [&](Field object) {
      seen_ = kube::read_pod(object);
      const Cause before = std::exchange(state_, kube::diagnose(seen_, role)).waiting;
      const Code code = state_.waiting.code;
      const bool is_held_up = code == Code::unschedulable || code == Code::image_pull_delayed || code == Code::queued ||
                              code == Code::waiting_for_remedy;
      if (is_held_up && state_.waiting != before) notice("the coordinator " + why_it_waits());
      if (seen_.meta.deleting) state_.exit.reset();
      changed_.notify();
      return state_.exit.has_value();
    };
    co_await alongside(
        race(kube::await_object(client, kube::pods(owner_.namespace_name), pod_name(owner_.session), has_ended),
             await_remedy()),
        supply_kit(client, notice));
  }

  /// Time in a queue does not count.
  Task<> run_out_of_time() {
    const auto until_queued = [this](bool wanted) {
      return changed_.until([this, wanted] {
        return (state_.waiting.code == Code::queued && !state_.waiting.subject.empty()) == wanted;
      });
    };
    const Duration timeout = order_.options.timeout;
    while (co_await with_timeout(timeout > 0s ? timeout : Duration::max(), until_queued(true)))
      co_await until_queued(false);
  }

  /// It returns if none has come.
  Task<> await_remedy() {
    do {
      co_await changed_.until([this] { return state_.looming.has_value(); });
      co_await sleep_for(kube::remedy_patience);
    } while (!state_.looming);
    state_.exit = state_.looming;
  }

  Task<> supply_kit(kube::Client& client, kube::Notice notice) {
    if (!pod_.has_kit) co_return co_await arrange_replacement(client, {}, notice);
    Kit kit = co_await run_blocking([order = order_, choices = choices_, with_muster = brings_muster()] {
      return pack_kit(order, choices, with_muster);
    });
    co_await arrange_replacement(client, co_await run_blocking([kit] { return digests_of(kit); }), notice);
    co_await changed_.until([this] { return seen_.container(receiver).running; });
    // In an image with muster, that has become the agent, wherever it lies.
    const kube::AgentExec exec{.container = {owner_.namespace_name, pod_name(owner_.session), receiver},
                               .path = brings_muster() ? agent_path : "/proc/1/exe",
                               .arguments = {"connect", receiver_socket},
                               .via_kubectl = order_.options.exec_via_kubectl};
    co_await race(changed_.until([this] { return !seen_.container(receiver).running; }),
                  send_kit(client, exec, std::move(kit), std::move(notice)));
  }

  [[nodiscard]] std::string why_it_waits() const {
    const Cause& cause = state_.waiting;
    if (cause.code == Code::init_step) return sentence({Code::receiving_files});
    if (!brings_muster() || cause.code != Code::unschedulable || !contains(cause.message, "selector"))
      return sentence(cause);
    return fmt::format("{}; this muster needs a node for {}, and for other nodes, {}", sentence(cause),
                       own_architecture(), how_to_name_an_image);
  }

  Task<Error> failure(kube::Client& client, Exit exit) {
    LastLines last;
    JobLogs logs(client, {.tail = 10}, [&](const LogLines& lines) -> Task<> { co_return last.add(lines.text); });
    co_await with_timeout(
        5s, with_scope([&](Scope& scope) -> Task<> { co_return logs.pod_changed(scope, {seen_, role, 0, role}); }));
    // muster itself gives this status, and has then said what is wrong.
    const bool has_run = exit.kind == Exit::Kind::exited && exit.status == status_muster_failed;
    std::string hint = exit.hint();
    if (exit.kind != Exit::Kind::unavailable && exit.kind != Exit::Kind::disrupted && !has_run) {
      hint = brings_muster() ? fmt::format("muster may not be able to run in the job's image; {}", how_to_name_an_image)
                             : "the image's entrypoint must be muster, of this version or a later one";
    }
    co_return Error(
        muster::describe({.reason = "the coordinator's pod " + exit.reason(), .hint = hint, .last_lines = last.get()}));
  }

  Order order_;
  Choices choices_;
  Ownership owner_;
  CoordinatorPod pod_;
  /// It is the anchor's, and is set while `run` is under way.
  Admission* admission_ = nullptr;
  /// The account whose pull secrets the job's image needs, if there may be any.
  std::string job_account_;
  std::optional<Labels> secret_;
  kube::Pod seen_;
  kube::PodState state_{.waiting = {Code::creating_pod}};
  Notifier changed_;
};

}  // namespace

Task<std::vector<JsonObject>> describe_coordinator(Order order, DetachOptions options) {
  Handover handover(std::move(order), options);
  co_return co_await handover.describe();
}

Task<Keeping> detach(kube::Client& client, Order order, DetachOptions options, kube::Notice notice) {
  order.options.namespace_name = client.namespace_name();
  Handover handover(std::move(order), options);
  co_return co_await handover.run(client, std::move(notice));
}

}  // namespace muster
