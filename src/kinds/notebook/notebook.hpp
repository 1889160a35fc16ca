#pragma once

// A notebook server as standing objects.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "kinds/sources/environment.hpp"

namespace muster {

constexpr const char* notebook_type = "notebook";
constexpr const char* notebook_label = "muster/notebook";
constexpr const char* notebook_owner_label = "notebook-owner-id";
/// This marks a StatefulSet that is a notebook by itself, with no Notebook object above it.
constexpr const char* own_notebook_selector = "muster/kind=notebook";
constexpr const char* notebook_stopped_annotation = "kubeflow-resource-stopped";
constexpr const char* notebook_url_annotation = "muster/url";
/// Kubeflow's controller and images expect these two.
constexpr const char* notebook_home = "/home/jovyan";
constexpr int usual_notebook_port = 8888;
/// The newest comes first.
constexpr std::array traefik_groups{"traefik.io/v1alpha1", "traefik.containo.us/v1alpha1"};

/// The options that apply whether the notebook is described by flags, a manifest or a spec.
struct NotebookOptions {
  std::string python = "python3";
  /// The size of the workspace's claim, or `none` for a folder that goes with the pod.
  std::string storage = "5Gi";
  std::string storage_class;
  /// An existing claim, in place of a new one.
  std::string claim;
  /// `auto`, `traefik`, `ingress` or `none`.
  std::string route = "auto";
  std::string host;
  std::string entry_point = "web";
  std::string ingress_class;
};

struct Notebook {
  std::string name;
  std::string namespace_name;
  Labels labels;
  Labels annotations;
  /// A pod's spec, whose first container is the server. Without a command, muster gives it one.
  JsonObject pod;
  StoredEnvironment environment;
};

bool is_notebook(const Node& document);
/// From a Notebook manifest, or from Submarine's NotebookSpec with the `stored` environment that it names.
/// A non-empty `name` replaces its own. Throws `InputError`.
Notebook read_notebook(const Node& document, const std::string& file, const std::string& name,
                       const std::optional<StoredEnvironment>& stored);

/// What the cluster serves.
struct NotebookPlace {
  bool has_operator = false;
  /// It is empty if the cluster has no Traefik.
  std::string traefik_group;
};

struct NotebookObjects {
  /// It is made first, and has no owner. Empty if there is none to make.
  JsonObject claim;
  /// The Notebook or StatefulSet, which owns the rest.
  JsonObject root;
  std::vector<JsonObject> dependents;
};

/// Throws `InputError`.
NotebookObjects notebook_objects(const Notebook& notebook, const NotebookOptions& options, const NotebookPlace& place,
                                 const std::string& token);

/// `/notebook/<namespace>/<name>/`.
std::string notebook_path(const std::string& namespace_name, const std::string& name);
std::string token_secret_name(const std::string& notebook);
std::string workspace_claim_name(const std::string& notebook);

}  // namespace muster
