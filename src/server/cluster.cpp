#include "server/cluster.hpp"

#include <fmt/core.h>

#include "jobs/cluster_jobs.hpp"
#include "jobs/environments.hpp"
#include "jobs/local_jobs.hpp"
#include "jobs/notebooks.hpp"
#include "jobs/records.hpp"
#include "jobs/status.hpp"
#include "jobs/submission.hpp"
#include "plan/names.hpp"
#include "plan/session_file.hpp"
#include "plan/validate.hpp"
#include "recipes/jobs/job_plan.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t most_clients = 100;
constexpr const char* body = "the request";

std::string checked_name(const std::string& name) {
  if (!is_dns_label(name)) throw NotFound(fmt::format("\"{}\" cannot be the name of a job or namespace", name));
  return name;
}

}  // namespace

std::string Access::choose_namespace(const std::string& wanted) const {
  if (!cluster_.config) throw Refusal(400, "with --local the server only shows this machine's sessions");
  std::string chosen = wanted.empty() ? user_.namespaces.front() : wanted;
  if (wanted.empty() && chosen == "*") chosen = cluster_.config->namespace_name;
  if (!is_dns_label(chosen)) throw InputError("\"" + chosen + "\" is not a namespace's name");
  if (!user_.may_use(chosen)) throw Refusal(403, fmt::format("{} may not use the namespace {}", user_.name, chosen));
  return chosen;
}

kube::Client& Access::client(const std::string& namespace_name) {
  const std::string chosen = choose_namespace(namespace_name);
  if (cluster_.clients.size() > most_clients) cluster_.clients.clear();
  std::shared_ptr<kube::Client>& client = cluster_.clients[chosen];
  if (!client) {
    kube::Config config = cluster_.config.value_or(kube::Config());
    config.namespace_name = chosen;
    client = std::make_shared<kube::Client>(std::move(config), cluster_.notice, 20s);
  }
  if (std::count(clients_.begin(), clients_.end(), client) == 0) clients_.push_back(client);
  return *client;
}

Jobs& Access::open(const std::string& namespace_name, const std::string& type, bool everywhere) {
  if (!is_local()) {
    // The sessions that run beside the server are not its users' to reach through their sockets.
    return *views_.emplace_back(
        make_cluster_jobs(client(namespace_name), {"/dev/null", everywhere, type}, cluster_.notice));
  }
  const auto wanted = [type](Field record) { return record["backend"].text() == "local" && has_type(record, type); };
  return *views_.emplace_back(std::make_unique<LocalJobs>(cluster_.state_folder, wanted, cluster_.notice));
}

Jobs& Access::jobs(const std::string& namespace_name, const std::string& type) {
  return open(namespace_name, type, false);
}

std::vector<Jobs*> Access::views(const std::string& namespace_name, const std::string& type) {
  if (!namespace_name.empty() || is_local()) return {&open(namespace_name, type, false)};
  if (user_.may_use("*")) return {&open("", type, true)};
  std::vector<Jobs*> all;
  all.reserve(user_.namespaces.size());
  for (const std::string& own : user_.namespaces) all.push_back(&open(own, type, false));
  return all;
}

bool Access::may_see(Field status) const {
  return user_.admin || status["type"].text() != "notebook" || status["owner"].text() == user_.name;
}

Task<JsonArray> Access::list(std::string namespace_name, std::string type) {
  // A stream of lists must not gather views without end.
  Access own(cluster_, user_);
  JsonArray all;
  for (Jobs* view : own.views(namespace_name, type)) {
    for (Json& status : co_await view->list(is_local())) {
      if (may_see(status)) all.push_back(std::move(status));
    }
  }
  co_return all;
}

Task<> Access::watch(std::function<void()> changed) {
  co_await with_scope([&](Scope& scope) {
    for (Jobs* view : views("", "")) scope.spawn(view->watch(changed));
    return forever();
  });
}

Task<Json> Access::get(Submitted job) {
  Json status = co_await jobs(job.namespace_name, job.type).get(checked_name(job.name));
  if (!may_see(status)) throw Refusal(403, fmt::format("the notebook {} is not {}'s", job.name, user_.name));
  co_return status;
}

Task<Submitted> Access::submit_notebook(Node document, std::string namespace_name) {
  kube::Client& cluster = client(namespace_name);
  Notebook notebook =
      read_notebook(document, body, "", co_await environment_for(&cluster, environment_named_in(document)));
  notebook.namespace_name = cluster.namespace_name();
  const std::string& owner = notebook.labels.emplace(notebook_owner_label, user_.name).first->second;
  if (owner != user_.name && !user_.admin)
    throw Refusal(403, fmt::format("{} may not make a notebook for {}", user_.name, owner));
  NotebookObjects objects =
      notebook_objects(notebook, cluster_.notebook, co_await look_for_notebooks(cluster), random_token(48));
  co_await create_notebook(cluster, std::move(objects), cluster_.notice);
  co_return Submitted{notebook.namespace_name, notebook.name, "notebook"};
}

Task<> Access::submit_session(Plan plan, std::string namespace_name, Order rest, bool update) {
  for (const RoleSpec& role : plan.roles) {
    if (!role.files.empty())
      refuse(plan, "roles." + role.name + ".files", "these would be the server's files; use `muster up --detach`");
  }
  if (cluster_.coordinator.image.empty())
    throw Refusal(409, "this needs a session, but the server was started without --coordinator-image");
  rest.plan = std::move(plan);
  rest.options.take_over = update;
  co_await detach(client(namespace_name), std::move(rest), cluster_.coordinator, cluster_.notice);
}

Task<Submitted> Access::submit(Node document, std::string namespace_name, bool update) {
  const bool from_submarine = is_submarine_spec(document);
  const std::string own = document[from_submarine ? "meta" : "metadata"]["namespace"].text;
  const std::string place = choose_namespace(namespace_name.empty() ? own : namespace_name);
  if (is_notebook(document)) co_return co_await submit_notebook(std::move(document), place);
  if (!from_submarine && document["kind"].is_null()) {
    const Plan plan = read_plan(document, body);
    co_await submit_session(
        plan, place, {.options = cluster_.session, .spec = spec_for_record(document), .record_ttl = usual_record_ttl},
        update);
    co_return Submitted{place, plan.name, plan.type};
  }

  kube::Client& cluster = client(place);
  ExperimentOptions options = cluster_.experiment;
  options.stored = co_await environment_for(&cluster, environment_named_in(document));
  const JobManifest manifest =
      from_submarine ? from_experiment(document, body, options) : read_manifest(document, body);
  const kube::Collection collection = standing_kind_of(*manifest.kind).in(place);
  const JsonObject object = object_for(manifest.document, manifest.name, place);
  if (co_await cluster.serves(collection)) {
    co_await (update ? update_object(cluster, collection, object) : create_together(cluster, collection, object));
  } else {
    const JobPlan made = plan_job(manifest, {.namespace_name = place});
    SessionOptions session = cluster_.session;
    if (made.timeout) session.timeout = *made.timeout;
    co_await submit_session(made.plan, place,
                            {.options = session,
                             .spec = to_yaml(without_secrets(object)),
                             .record_ttl = made.time_to_live ? Duration(*made.time_to_live) : usual_record_ttl},
                            update);
  }
  co_return Submitted{place, manifest.name, std::string(manifest.kind->type)};
}

}  // namespace muster::server
