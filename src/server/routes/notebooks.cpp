// Notebooks, and the workspaces that outlive them.

#include "jobs/notebooks/notebooks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "server/notebook_door.hpp"
#include "server/routes/routes.hpp"

namespace muster::server {
namespace {

Task<JobStatus> find(Call& call) {
  co_return *co_await call.access.get({call.steps.at(0), call.steps.at(1), notebook_type});
}

template <bool Running>
Task<Json> set_running(Call& call) {
  co_await find(call);
  const std::unique_ptr<ClusterJob> job =
      co_await set_notebook_running(call.access.client(call.steps.at(0)), call.steps.at(1), Running);
  co_return to_json(co_await job->status());
}

Task<Json> token(Call& call) {
  co_await find(call);
  co_return json_object({{"token", co_await notebook_token(call.access.client(call.steps.at(0)), call.steps.at(1))}});
}

/// It is empty where the ingress's address is not known, or is the server's own. Pages there could read its users'
/// tokens.
std::string route_of(const Cluster& cluster, const JobStatus& notebook, const http::Url& server) {
  const std::string path = notebook_path(notebook.namespace_name, notebook.name);
  const std::string url = cluster.notebook_url.empty() ? notebook.url.value_or("") : cluster.notebook_url + path;
  const std::optional<http::Url> parsed = url.starts_with("http") ? http::parse_url(url, "http") : std::nullopt;
  if (!parsed || (parsed->scheme != "http" && parsed->scheme != "https")) return "";
  // Behind a proxy, the server cannot tell which of the two usual ports its own is.
  const auto is_usual = [](int port) { return port == 80 || port == 443; };
  const bool is_own = lower_case(parsed->host) == server.host &&
                      (parsed->port == server.port || (is_usual(parsed->port) && is_usual(server.port)));
  return is_own ? "" : url;
}

Task<Json> describe(Call& call) {
  const JobStatus notebook = co_await find(call);
  kube::Client& client = call.access.client(notebook.namespace_name);
  const Cluster& cluster = call.access.cluster();
  const http::Url server =
      http::parse_url(lower_case(http::header_value(call.request.headers, "host")), "http").value_or(http::Url());
  const std::string claim = co_await claim_of_notebook(client, notebook);
  JsonObject answer{{"folder", notebook_home},
                    {"claim", claim},
                    {"has_own_claim", claim == workspace_claim_name(notebook.name)},
                    {"route", route_of(cluster, notebook, server)}};
  try {
    answer["through_server"] = door_of(cluster, server, notebook, co_await notebook_token(client, notebook.name));
  } catch (const NotFound&) {
    answer["through_server"] = "";  // muster has not made it, and so cannot know that it asks for a token.
  }
  co_return answer;
}

Task<std::vector<Workspace>> own_workspaces(Access& access, std::string namespace_name) {
  std::vector<Workspace> own;
  for (const std::string& place : access.is_local() ? std::vector<std::string>() : access.places(namespace_name)) {
    for (Workspace& each : co_await list_workspaces(access.client(place), place)) {
      if (access.user().admin || each.owner == access.user().name) own.push_back(std::move(each));
    }
  }
  co_return own;
}

bool is_in_use(const Workspace& workspace, const std::vector<JobStatus>& notebooks) {
  return std::any_of(notebooks.begin(), notebooks.end(), [&](const JobStatus& each) {
    return each.namespace_name == workspace.namespace_name && each.name == workspace.notebook;
  });
}

JsonObject to_json(const Workspace& workspace, bool in_use) {
  return {{"namespace", workspace.namespace_name},
          {"name", workspace.notebook},
          {"owner", workspace.owner},
          {"size", workspace.size},
          {"created", format_time(workspace.created.value_or(WallTime()))},
          {"in_use", in_use}};
}

Task<Json> workspaces(Call& call) {
  const std::vector<Workspace> own = co_await own_workspaces(call.access, call.query["namespace"]);
  JsonArray all;
  if (own.empty()) co_return all;
  const std::vector<JobStatus> notebooks = co_await call.access.list(call.query["namespace"], notebook_type);
  for (const Workspace& each : own) all.emplace_back(to_json(each, is_in_use(each, notebooks)));
  co_return all;
}

Task<Json> delete_workspace(Call& call) {
  const std::string place = call.access.choose_namespace(call.steps.at(0));
  const std::string& name = call.steps.at(1);
  for (const Workspace& each : co_await own_workspaces(call.access, place)) {
    if (each.notebook != name) continue;
    if (is_in_use(each, co_await Access(call.access.cluster(), the_server()).list(place, notebook_type)))
      throw Refusal(409, fmt::format("the notebook {} still has this workspace", name));
    co_await remove_notebook_remains(call.access.client(place), name, true);
    co_return to_json(each, false);
  }
  throw NotFound(fmt::format("{} has no workspace of a notebook named \"{}\" in the namespace {}",
                             call.access.user().name, name, place));
}

}  // namespace

Routes notebook_routes() {
  return {{"GET", "/v1/notebooks/{namespace}/{name}", describe},
          {"POST", "/v1/notebooks/{namespace}/{name}/start", set_running<true>},
          {"POST", "/v1/notebooks/{namespace}/{name}/stop", set_running<false>},
          {"GET", "/v1/notebooks/{namespace}/{name}/token", token},
          {"GET", "/v1/workspaces", workspaces},
          {"DELETE", "/v1/workspaces/{namespace}/{name}", delete_workspace}};
}

}  // namespace muster::server
