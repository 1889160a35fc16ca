#include "jobs/inspect/forecast.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/notebooks/notebooks.hpp"
#include "jobs/submit/objects.hpp"
#include "kube/diagnosis.hpp"
#include "kube/needs.hpp"
#include "kube/queues.hpp"
#include "session/coordinator.hpp"

namespace muster {
namespace {
using Level = Finding::Level;

/// An object, and how many like it the job has.
struct Sample {
  JsonObject object;
  int count = 1;
  /// An operator makes it, with rights of its own and without muster's concessions.
  bool is_operators = false;
};

/// The first of a role's replicas or Services stands for all, so that a large job takes no longer than a small one.
std::vector<Sample> samples_of(const std::vector<Described>& all) {
  std::vector<Sample> samples;
  std::map<std::string, std::size_t> places;
  for (const Described& objects : all) {
    JsonObject object = objects.make(0);
    const Field metadata(object["metadata"]);
    const std::string role = metadata["labels"][label::role].text();
    const auto [place, is_new] = places.emplace(
        Field(object["kind"]).text() + "/" + (role.empty() ? metadata["name"].text() : role), samples.size());
    if (is_new) samples.push_back({std::move(object), 0});
    samples[place->second].count += objects.count;
  }
  return samples;
}

/// Finds the pods' templates wherever a kind has them. `count` is how many copies the enclosing parts ask for.
void add_templates(Field part, const std::string& name, std::int64_t count, std::vector<Sample>& samples) {
  count *= part["replicas"].integer(part["parallelism"].integer(1));
  if (part["spec"]["containers"].exists()) {
    if (count > 0) samples.push_back({pod_from_template(name + "-0", part), static_cast<int>(count), true});
    return;
  }
  for (const Field item : part.items()) {
    const std::string own = lower_case(item["name"].text() + item["groupName"].text());
    add_templates(item, own.empty() ? name : fmt::format("{}-{}", name, own), count, samples);
  }
  for (const auto& entry : part.text_map()) {
    const bool is_role = entry.first != "spec" && part[entry.first]["template"].exists();
    add_templates(part[entry.first], is_role ? name + "-" + lower_case(entry.first) : name, count, samples);
  }
}

/// The names under which a quota may count an object.
kube::Amounts quota_use_of(const kube::Collection& collection, Field object) {
  const std::size_t slash = collection.group_version.find('/');
  const std::string group = slash == std::string::npos ? "" : "." + collection.group_version.substr(0, slash);
  kube::Amounts use{{"count/" + collection.plural + group, 1}, {collection.plural, 1}};
  if (collection.plural != "pods") return use;
  for (const auto& [resource, amount] : kube::total_of(object["spec"], "requests"))
    use[resource] = use["requests." + resource] = amount;
  for (const auto& [resource, amount] : kube::total_of(object["spec"], "limits")) use["limits." + resource] = amount;
  return use;
}

class Forecast {
 public:
  explicit Forecast(kube::Client& client)
      : client_(client), admission_(client, [this](const std::string& text) { add(Level::note, "namespace", text); }) {}

  Task<std::vector<Finding>> of(Submission submission, std::optional<DetachOptions> detaching) && {
    const std::vector<Sample> samples = co_await gather(std::move(submission), std::move(detaching));
    for (const Sample& sample : samples) own_names_.insert(Field(sample.object.at("metadata"))["name"].text());
    for (const Sample& sample : samples) co_await rehearse(sample);
    co_await check_quotas();
    co_await check_nodes();
    co_return std::move(findings_);
  }

 private:
  void add(Level level, std::string subject, std::string text) {
    const auto is_same = [&](const Finding& other) { return other.text == text && other.subject == subject; };
    if (std::none_of(findings_.begin(), findings_.end(), is_same))
      findings_.push_back({level, std::move(subject), std::move(text)});
  }

  Task<std::vector<Sample>> gather(Submission submission, std::optional<DetachOptions> detaching) {
    if (const auto* job = std::get_if<OperatorJob>(&submission.what)) {
      std::vector<Sample> samples{{job->object}};
      for (const JsonObject& object : job->dependents) samples.push_back({object});
      add_templates(job->object.at("spec"), submission.name, 1, samples);
      for (const JsonObject& object : submission.beside.all()) samples.push_back({object});
      co_return samples;
    }
    if (const auto* notebook = std::get_if<NotebookObjects>(&submission.what)) {
      std::vector<Sample> samples{{pod_of_notebook(notebook->root)}, {notebook->root}};
      if (!notebook->claim.empty()) samples.push_back({notebook->claim});
      for (const JsonObject& object : notebook->dependents) samples.push_back({object});
      co_return samples;
    }
    Order order = std::get<Order>(std::move(submission.what));
    order.options.namespace_name = client_.namespace_name();
    co_await check_queue(order.plan);
    std::vector<Sample> samples = samples_of(Coordinator(order.plan, order.options).manifests());
    if (detaching) {
      for (JsonObject& object : co_await describe_coordinator(order, *detaching))
        samples.push_back({std::move(object)});
    }
    co_return samples;
  }

  Task<> check_queue(Plan& plan) {
    const Queue wanted = queue_of(plan);
    if (!wanted) co_return;
    try {
      const Queue found = co_await kube::find_queue(client_, wanted);
      add(found ? Level::ok : Level::note, "queue",
          found ? fmt::format("{} exists, and admits all pods or none; its quota is not checked here", found.name)
                : fmt::format("the cluster does not have the system of {}, so the job would not wait there",
                              wanted.name));
      for (Finding& finding : co_await examine_queue_rights(client_, found.system))
        findings_.push_back(std::move(finding));
      settle_queue(plan, found);
    } catch (const Error& error) {
      add(Level::problem, "queue", error.what());
    }
  }

  Task<> rehearse(Sample sample) {
    const kube::Collection collection = collection_of(sample.object, client_.namespace_name());
    const std::string kind = Field(sample.object["kind"]).text();
    const std::string subject = kind + " " + Field(sample.object["metadata"])["name"].text();
    Json stored = sample.object;
    // A dry run stores nothing, so the coordinator's own account is not there.
    if (kind == "Pod" && own_names_.contains(Field(stored)["spec"]["serviceAccountName"].text()))
      sample.object["spec"].as_object().erase("serviceAccountName");
    try {
      stored = co_await (sample.is_operators ? client_.rehearse(collection, sample.object)
                                             : admission_.rehearse(collection, sample.object));
      add(Level::ok, subject,
          sample.count == 1 ? "it is accepted" : fmt::format("it is accepted, and stands for {}", sample.count));
    } catch (const kube::ApiError& error) {
      tell_refusal(sample, subject, error);
    }
    for (const auto& [name, amount] : quota_use_of(collection, stored)) use_[name] += amount * sample.count;
    if (kind != "Pod") co_return;
    pods_.emplace_back(subject, Field(stored)["spec"].json());
    if (const std::string label = kube::domain_shared_by(stored); !label.empty()) {
      kube::Amounts& needed = groups_[{label, to_json_text(Field(stored)["spec"]["affinity"]["podAffinity"].json())}];
      for (const auto& [name, amount] : kube::total_of(Field(stored)["spec"], "requests"))
        needed[name] += amount * sample.count;
    }
    const kube::Pod asked = kube::read_pod(Json(sample.object));
    for (const kube::PodContainer& container : kube::read_pod(stored).containers) {
      if (!asked.container(container.name).name.empty()) continue;
      add(Level::note, "mesh",
          container.name == "istio-proxy" ? kube::about_istio
                                          : fmt::format("a webhook adds the container {} to the pods", container.name));
    }
    co_await check_references(subject, Field(sample.object["spec"]).json());
  }

  void tell_refusal(const Sample& sample, const std::string& subject, const kube::ApiError& error) {
    const std::string said = error.what();
    if (error.reason == "AlreadyExists") return add(Level::note, subject, "the name is in use; --name chooses another");
    if (sample.object.at("kind") == "RoleBinding" && error.status == 404)
      return add(Level::note, subject, "it cannot be tried before its Role exists");
    if (sample.is_operators && error.is_denied())
      return add(Level::note, subject, "it cannot be tried without the right to create pods");
    const std::string hint = error.hint();
    add(Level::problem, subject, hint.empty() ? said : fmt::format("{}; what to try: {}", said, hint));
    findings_.back().lacks_rights = error.is_denied();
  }

  /// The API server takes a pod whose Secrets, ConfigMaps or claims are missing, and the pod then waits.
  Task<> check_references(std::string subject, Json spec) {
    std::set<std::pair<std::string, std::string>> needed;
    const auto need = [&](const char* plural, Field reference, const char* key) {
      if (reference[key].exists() && !reference["optional"].is_true()) needed.emplace(plural, reference[key].text());
    };
    for (const Field volume : Field(spec)["volumes"].items()) {
      need("secrets", volume["secret"], "secretName");
      need("configmaps", volume["configMap"], "name");
      need("persistentvolumeclaims", volume["persistentVolumeClaim"], "claimName");
    }
    for (const Field secret : Field(spec)["imagePullSecrets"].items()) need("secrets", secret, "name");
    for (const Field container : Field(spec)["containers"].items()) {
      for (const Field source : container["envFrom"].items()) {
        need("secrets", source["secretRef"], "name");
        need("configmaps", source["configMapRef"], "name");
      }
      for (const Field variable : container["env"].items()) {
        need("secrets", variable["valueFrom"]["secretKeyRef"], "name");
        need("configmaps", variable["valueFrom"]["configMapKeyRef"], "name");
      }
    }
    for (const auto& [plural, name] : needed) {
      try {
        if (!own_names_.contains(name) &&
            !co_await client_.find(kube::Collection{"v1", plural, client_.namespace_name()}.path(name)))
          add(Level::problem, subject,
              fmt::format("{}/{} does not exist; what to try: create it, or correct its name", plural, name));
      } catch (const kube::ApiError& error) {
        if (!error.is_denied()) throw;
      }
    }
  }

  Task<> check_quotas() {
    const Json quotas =
        co_await client_.look(kube::Collection{"v1", "resourcequotas", client_.namespace_name()}.path());
    if (quotas.is_null())
      add(Level::note, "quotas", "they may not be read, so only single objects were held against them");
    for (const Field quota : Field(quotas)["items"].items()) {
      if (quota["spec"]["scopes"].exists() || quota["spec"]["scopeSelector"].exists()) continue;
      const std::string subject = "quota " + kube::meta_of(quota).name;
      kube::Amounts used = kube::amounts_in(quota["status"]["used"]);
      bool fits = true;
      for (const auto& [name, hard] : kube::amounts_in(quota["status"]["hard"])) {
        const long double left = std::max<long double>(0, hard - used[name]);
        if (use_[name] <= left + kube::rounding_margin) continue;
        fits = false;
        add(Level::problem, subject,
            fmt::format("the job needs {}={}, but only {} of {} can be had; what to try: ask for less, or free quota",
                        name, kube::format_amount(name, use_[name]), kube::format_amount(name, left),
                        kube::format_amount(name, hard)));
      }
      if (fits) add(Level::ok, subject, "the whole job fits");
    }
  }

  Task<> check_nodes() {
    std::optional<kube::Listing> nodes;
    try {
      nodes = co_await client_.list({"v1", "nodes"}, {});
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
    }
    if (!nodes)
      co_return add(Level::note, "nodes", "they may not be read, so it is not known whether the pods fit any");
    for (const auto& [subject, spec] : pods_) {
      std::map<std::string, int> misfits;
      for (const Json& node : nodes->items) ++misfits[kube::misfit_on(node, spec)];
      if (misfits.contains("")) {
        add(Level::ok, "nodes", fmt::format("{} could fit {}", counted(misfits[""], "node"), subject));
        continue;
      }
      std::vector<std::string> reasons;
      reasons.reserve(misfits.size());
      for (const auto& [why, count] : misfits)
        reasons.push_back(fmt::format("{} with {}", counted(count, "node"), why));
      add(Level::problem, "nodes",
          fmt::format("none could ever fit {}, unless an autoscaler adds another sort: the cluster has {}; what to "
                      "try: ask for less, or change its selector, its tolerations, `together` or `spread`",
                      subject, reasons.empty() ? "no nodes" : join(reasons, ", and ")));
      groups_.clear();
    }
    for (const auto& [group, needed] : groups_) {
      if (kube::some_domain_has(nodes->items, group.first, needed)) continue;
      add(Level::problem, "nodes",
          fmt::format("no nodes with the same {} could hold all the pods that must be together, unless an autoscaler "
                      "adds some; what to try: ask for less, or give `together` a larger domain",
                      group.first));
    }
  }

  kube::Client& client_;
  Admission admission_;
  std::vector<Finding> findings_;
  /// Those of the objects that come with the job.
  std::set<std::string> own_names_;
  kube::Amounts use_;
  /// Each pod's subject, and its spec as it would be stored.
  std::vector<std::pair<std::string, Json>> pods_;
  /// What the pods that must be together ask for, by the label of their domain and by their affinity.
  std::map<std::pair<std::string, std::string>, kube::Amounts> groups_;
};

}  // namespace

Task<std::vector<Finding>> forecast(kube::Client& client, Submission submission,
                                    std::optional<DetachOptions> detaching) {
  Forecast forecast(client);
  co_return co_await std::move(forecast).of(std::move(submission), std::move(detaching));
}

}  // namespace muster
