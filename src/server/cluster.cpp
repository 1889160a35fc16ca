#include "server/cluster.hpp"

#include <fmt/core.h>

#include "jobs/cluster/cluster_jobs.hpp"
#include "jobs/local/local_jobs.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"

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

kube::Client& Access::client(const std::string& namespace_name) { return *shared_client(namespace_name); }

std::shared_ptr<kube::Client> Access::shared_client(const std::string& namespace_name) {
  const std::string chosen = choose_namespace(namespace_name);
  if (cluster_.clients.size() > most_clients) cluster_.clients.clear();
  std::shared_ptr<kube::Client>& client = cluster_.clients[chosen];
  if (!client) {
    kube::Config config = cluster_.config.value_or(kube::Config());
    config.namespace_name = chosen;
    client = std::make_shared<kube::Client>(std::move(config), cluster_.notice, 20s);
  }
  if (std::count(clients_.begin(), clients_.end(), client) == 0) clients_.push_back(client);
  return client;
}

Jobs& Access::open(const std::string& namespace_name, const std::string& type, bool everywhere) {
  if (!is_local()) {
    // The sessions that run beside the server are not its users' to reach through their sockets.
    return *views_.emplace_back(
        make_cluster_jobs(client(namespace_name), {"/dev/null", everywhere, type}, cluster_.notice));
  }
  return *views_.emplace_back(make_local_jobs(cluster_.state_folder, type, cluster_.notice));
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

bool Access::may_see(const JobStatus& status) const {
  return user_.admin || status.type != notebook_type || status.owner == user_.name;
}

Task<std::vector<JobStatus>> Access::list(std::string namespace_name, std::string type) {
  // A stream of lists must not gather views without end.
  Access own(cluster_, user_);
  std::vector<JobStatus> all;
  for (Jobs* view : own.views(namespace_name, type)) {
    for (JobStatus& status : co_await view->list(is_local())) {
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

Task<JobStatus> Access::get(Submitted job) {
  JobStatus status = co_await jobs(job.namespace_name, job.type).get(checked_name(job.name));
  if (!may_see(status)) throw Refusal(403, fmt::format("the notebook {} is not {}'s", job.name, user_.name));
  co_return status;
}

void Access::admit(const Submission& submission) const {
  if (submission.type == notebook_type && submission.owner != user_.name && !user_.admin)
    throw Refusal(403, fmt::format("{} may not make a notebook for {}", user_.name, submission.owner));
  const Order* order = std::get_if<Order>(&submission.what);
  if (order == nullptr) return;
  for (const RoleSpec& role : order->plan.roles) {
    if (!role.files.empty())
      refuse(order->plan, "roles." + role.name + ".files",
             "these would be the server's files; use `muster up --detach`");
  }
}

Task<> Access::guard_own_namespace(kube::Client& client) const {
  const std::string& place = client.namespace_name();
  if (std::count(user_.namespaces.begin(), user_.namespaces.end(), place) > 0) co_return;
  bool is_own = client.config().is_of_pod && cluster_.config && cluster_.config->namespace_name == place;
  try {
    const Json review = co_await client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {});
    is_own = Field(review)["status"]["userInfo"]["username"].text().starts_with("system:serviceaccount:" + place + ":");
  } catch (const kube::ApiError& error) {
    if (error.status != 404) throw;  // Kubernetes tells who is asking only from 1.28.
  }
  if (is_own) {
    throw Refusal(403, fmt::format("{0} may not submit into {1}, which is the server's own namespace, unless the file "
                                   "of users names {1} for {0}",
                                   user_.name, place));
  }
}

Task<Submitted> Access::submit(Node document, std::string namespace_name, bool update) {
  if (!namespace_name.empty() || is_local()) std::ignore = choose_namespace(namespace_name);
  SubmitOptions options = cluster_.submitting;
  options.update = update;
  options.owner = user_.name;
  const auto choose = [&](std::string from_document) -> Task<Destination> {
    const std::shared_ptr<kube::Client> chosen = shared_client(namespace_name.empty() ? from_document : namespace_name);
    co_return Destination{chosen, chosen->namespace_name()};
  };
  const Submission submission = co_await prepare(std::move(document), body, options, choose);
  admit(submission);
  co_await guard_own_namespace(*submission.destination.client);
  co_await muster::submit(submission, {cluster_.coordinator}, cluster_.notice);
  co_return Submitted{submission.destination.namespace_name, submission.name, submission.type};
}

}  // namespace muster::server
