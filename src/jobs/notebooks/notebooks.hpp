#pragma once

// Notebook servers in the client's namespace.

#include "jobs/cluster/cluster_job.hpp"
#include "kinds/notebook/notebook.hpp"

namespace muster {

/// The pod that a controller will make of `NotebookObjects::root`.
JsonObject pod_of_notebook(const JsonObject& root);

Task<NotebookPlace> look_for_notebooks(kube::Client& client);
/// Creates all of a notebook's objects or none. If it has a workspace from before, that is used again.
Task<std::unique_ptr<ClusterJob>> create_notebook(kube::Client& client, NotebookObjects objects, kube::Notice notice);

/// These throw `NotFound`. A stopped notebook keeps its route, token and workspace.
Task<std::unique_ptr<ClusterJob>> set_notebook_running(kube::Client& client, std::string name, bool running);
Task<std::string> notebook_token(kube::Client& client, std::string name);

/// The claim that is mounted as the notebook's home. It is empty if its files go with its pod.
Task<std::string> claim_of_notebook(kube::Client& client, JobStatus notebook);
/// A connection to the notebook's server, through the API server. Throws `NotFound` if it is not ready.
Task<std::unique_ptr<ByteStream>> connect_to_notebook(kube::Client& client, std::string name);

/// Tells `notice` why a notebook does not run yet, until it is in `phase`, and returns its status. Throws `Error`, with
/// its last lines, if it has failed or the timeout has passed.
Task<JobStatus> await_notebook(ClusterJob& job, Phase phase, Duration timeout, kube::Notice notice);

/// A claim that muster has made for a notebook's files. It outlives the notebook.
struct Workspace {
  std::string namespace_name;
  std::string notebook;
  std::string owner;
  std::string size;
  std::optional<WallTime> created;
};

/// An empty namespace stands for all of them. Those that are being deleted are left out.
Task<std::vector<Workspace>> list_workspaces(kube::Client& client, std::string namespace_name);

struct NotebookRemains {
  bool any = false;
  bool workspace = false;
};

/// Removes a route and token that have outlived their notebook, and the workspace if asked. Returns what there was.
Task<NotebookRemains> remove_notebook_remains(kube::Client& client, std::string name, bool workspace_too);

}  // namespace muster
