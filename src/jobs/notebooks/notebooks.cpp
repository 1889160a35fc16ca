#include "jobs/notebooks/notebooks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/admission.hpp"
#include "jobs/cluster/standing_jobs.hpp"
#include "jobs/submit/objects.hpp"
#include "jobs/wait.hpp"
#include "kinds/registry.hpp"
#include "logs/lines.hpp"
#include "plan/names.hpp"
#include "runtime/trace.hpp"
#include "status/report.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

NotFound missing(const kube::Client& client, const std::string& name) {
  return NotFound{fmt::format("there is no notebook named \"{}\" in the namespace {}", name, client.namespace_name())};
}

/// A controller makes the notebook's pod, and could not react to a refusal. So that is tried here first.
Task<JsonObject> fitted_to_namespace(kube::Client& client, JsonObject root, kube::Notice notice) {
  Admission admission(client, std::move(notice));
  try {
    co_await admission.rehearse(kube::pods(client.namespace_name()), pod_of_notebook(root));
  } catch (const kube::ApiError& error) {
    // Any other refusal may pass, or may not hold for the controller, and shows in the notebook's status if it does.
    trace(fmt::format("the notebook's pod is refused in a dry run: {}", error.what()));
  }
  co_return admission.concessions.applied_to(std::move(root));
}

}  // namespace

JsonObject pod_of_notebook(const JsonObject& root) {
  const kube::Meta meta = kube::meta_of(Json(root));
  Json pod = Field(root.at("spec"))["template"].json();
  // Kubeflow's controller gives the pod the notebook's own labels.
  merge_overlay(pod, JsonObject{{"metadata", JsonObject{{"labels", json_object(meta.labels)}}}});
  return pod_from_template(meta.name + "-0", pod);
}

Task<NotebookPlace> look_for_notebooks(kube::Client& client) {
  NotebookPlace place{.has_operator = co_await client.serves(kind_with_plural("notebooks").in(""))};
  for (const char* group : traefik_groups) {
    if (place.traefik_group.empty() && co_await client.serves({group, "ingressroutes"})) place.traefik_group = group;
  }
  co_return place;
}

Task<std::unique_ptr<ClusterJob>> create_notebook(kube::Client& client, NotebookObjects objects, kube::Notice notice) {
  const std::string& place = client.namespace_name();
  const kube::Collection claims{"v1", "persistentvolumeclaims", place};
  const kube::Collection roots = collection_of(objects.root, place);
  kube::Meta claim;
  Json root;
  const auto create_claim = [&]() -> Task<> {
    const kube::Meta wanted = kube::meta_of(Json(objects.claim));
    const kube::Meta existing = kube::meta_of((co_await client.find(claims.path(wanted.name))).value_or(nullptr));
    if (existing.uid.empty()) {
      claim = kube::meta_of(co_await client.create(claims, objects.claim));
    } else if (existing.deleting) {
      throw NameTaken(fmt::format("the claim {} is still being deleted; try again once it is gone", wanted.name));
    } else if (existing.labels == wanted.labels) {
      notice("using the workspace that an earlier notebook of this name has left");
    } else {
      throw InputError(fmt::format(
          "the claim {} exists, and is not this notebook's and owner's; choose another name, or use it with --claim",
          wanted.name));
    }
  };
  const auto create_all = [&]() -> Task<> {
    objects.root = co_await fitted_to_namespace(client, std::move(objects.root), notice);
    if (!objects.claim.empty()) co_await stoppable(create_claim(), sleep_for(3s));
    root = co_await create_together(client, roots, objects.root, objects.dependents);
  };
  const auto undo = [&]() -> Task<> {
    if (root.is_null() && !claim.uid.empty()) co_await client.remove(claims.path(claim.name), {.uid = claim.uid});
  };
  co_await finally(create_all(), undo(), 15s);
  co_return standing_job(client, kind_with_plural(roots.plural), root);
}

Task<std::unique_ptr<ClusterJob>> set_notebook_running(kube::Client& client, std::string name, bool running) {
  for (const char* plural : {"notebooks", "statefulsets"}) {
    const Kind& kind = kind_with_plural(plural);
    const bool is_own = !kind.selector.empty();
    const std::string path = kind.in(client.namespace_name()).path(name);
    const kube::Meta meta = kube::meta_of(co_await client.look(path));
    if (meta.uid.empty() || (is_own && meta.label(notebook_label) != name)) continue;
    const JsonObject note{{notebook_stopped_annotation, running ? Json() : Json(format_time(client.server_time()))}};
    JsonObject changes{{"metadata", JsonObject{{"uid", meta.uid}, {"annotations", note}}}};
    if (is_own) changes["spec"] = JsonObject{{"replicas", running ? 1 : 0}};
    co_return standing_job(client, kind, co_await client.patch(path, changes));
  }
  throw missing(client, name);
}

Task<std::string> notebook_token(kube::Client& client, std::string name) {
  const Json secret =
      (co_await client.find(kube::Collection{"v1", "secrets", client.namespace_name()}.path(token_secret_name(name))))
          .value_or(nullptr);
  if (kube::meta_of(secret).label(notebook_label) != name)
    throw NotFound(fmt::format("muster has made no token for a notebook named \"{}\" in the namespace {}", name,
                               client.namespace_name()));
  co_return base64_decode(Field(secret)["data"]["token"].text()).value_or("");
}

Task<std::string> claim_of_notebook(kube::Client& client, JobStatus notebook) {
  const Json object = co_await client.get(notebook.object.path);
  const Field pod = Field(object)["spec"]["template"]["spec"];
  for (const Field container : pod["containers"].items()) {
    for (const Field mount : container["volumeMounts"].items()) {
      if (!mount["mountPath"].text().starts_with(notebook_home)) continue;
      const Field claim = pod["volumes"].find("name", mount["name"].text())["persistentVolumeClaim"];
      if (claim.exists()) co_return claim["claimName"].text();
    }
  }
  co_return "";
}

Task<std::unique_ptr<ByteStream>> connect_to_notebook(kube::Client& client, std::string name) {
  const std::string& place = client.namespace_name();
  const Json object = (co_await client.find(kube::pods(place).path(replica_name(name, 0)))).value_or(nullptr);
  const kube::Pod pod = kube::read_pod(object);
  // It is ready only once it has shown that it asks for its token.
  if (pod.meta.label("notebook-name") != name || !pod.conditions["Ready"].holds())
    throw NotFound(fmt::format("the notebook {} does not run", name));
  const std::vector<Field> ports = Field(object)["spec"]["containers"].find("name", name)["ports"].items();
  const std::int64_t port = ports.empty() ? usual_notebook_port : ports.front()["containerPort"].integer();
  co_return co_await kube::forward_port(client, {place, pod.meta.name}, static_cast<int>(port));
}

Task<std::vector<Workspace>> list_workspaces(kube::Client& client, std::string namespace_name) {
  const kube::Collection claims{"v1", "persistentvolumeclaims", std::move(namespace_name)};
  std::vector<Workspace> found;
  for (const Json& claim : (co_await client.list(claims, {{"labelSelector", notebook_label}})).items) {
    const kube::Meta meta = kube::meta_of(claim);
    if (meta.deleting || meta.name != workspace_claim_name(meta.label(notebook_label))) continue;
    found.push_back({meta.namespace_name, meta.label(notebook_label), meta.label(notebook_owner_label),
                     Field(claim)["spec"]["resources"]["requests"]["storage"].text(), meta.created});
  }
  co_return found;
}

Task<NotebookRemains> remove_notebook_remains(kube::Client& client, std::string name, bool workspace_too) {
  const std::string& place = client.namespace_name();
  std::vector<std::string> paths{kube::Collection{"networking.k8s.io/v1", "ingresses", place}.path(name),
                                 kube::Collection{"v1", "services", place}.path(name),
                                 kube::Collection{"v1", "secrets", place}.path(token_secret_name(name))};
  for (const char* group : traefik_groups) paths.push_back(kube::Collection{group, "ingressroutes", place}.path(name));
  if (workspace_too)
    paths.push_back(kube::Collection{"v1", "persistentvolumeclaims", place}.path(workspace_claim_name(name)));
  NotebookRemains found;
  for (const std::string& path : paths) {
    const Json object = co_await client.look(path);
    const kube::Meta meta = kube::meta_of(object);
    const std::vector<Field> routes = Field(object)["spec"]["routes"].items();
    // Submarine's routes have neither label nor owner.
    const bool from_submarine =
        routes.size() == 1 && routes[0]["match"].text() == fmt::format("PathPrefix(`{}`)", notebook_path(place, name));
    if (meta.label(notebook_label) != name && !from_submarine) continue;
    found.any = true;
    found.workspace = contains(path, "/persistentvolumeclaims/");
    co_await client.remove(path, {.uid = meta.uid});
  }
  co_return found;
}

Task<JobStatus> await_notebook(ClusterJob& job, Phase phase, Duration timeout, kube::Notice notice) {
  std::string told;
  const auto is_settled = [phase](const JobStatus& status) {
    return status.phase == phase || status.phase == Phase::failed;
  };
  const auto hear = [&](const JobStatus& status) {
    if (std::exchange(told, status.reason) != status.reason && phase == Phase::running && !is_settled(status) &&
        !told.empty())
      notice(told);
  };
  const Waited waited = co_await await_job(job, {.until = is_settled, .limit = timeout, .hear = hear});
  const JobStatus& last = waited.last;
  if (last.phase == phase) co_return last;

  LastLines lines;
  co_await with_timeout(
      5s, job.logs({.tail = 10}, [&](const LogLines& some) -> Task<> { co_return lines.add(some.text); }));
  const std::string late =
      waited.end == Waited::End::timed_out ? " after the timeout of " + format_duration(timeout) : "";
  throw Error(describe({.reason = fmt::format("{} is {}{}: {}", last.name, phase_name(last.phase), late, last.reason),
                        .hint = fmt::format("it stays until `muster notebook delete {}`", last.name),
                        .last_lines = lines.get()}));
}

}  // namespace muster
