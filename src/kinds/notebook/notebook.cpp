#include "kinds/notebook/notebook.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/sources/submarine.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "recipes/jupyter.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

/// Kubeflow's images expect this.
constexpr int users_group = 100;
/// A StatefulSet adds a hash of 11 characters to it, for a label.
constexpr std::size_t longest_name = 52;

// Passes once a request without the token is refused, so an open server never gets traffic.
constexpr const char* refusal_probe = R"py(import http.client, sys
server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=5)
try:
    server.request("GET", sys.argv[2] + "api/kernels")
    status = server.getresponse().status
except OSError as error:
    sys.exit(str(error))
sys.exit(0 if status in (302, 401, 403) else "the server answers %d without a token; it must use JUPYTER_TOKEN" % status))py";

Notebook from_manifest(const Cursor& root) {
  root.allow({"apiVersion", "kind", "metadata", "spec", "status"});
  if (!root.require("apiVersion").text().starts_with("kubeflow.org/v1"))
    root["apiVersion"].fail("a Notebook is kubeflow.org/v1");
  const Cursor pod = root.require("spec").require("template").require("spec");
  if (pod.require("containers").items().empty()) pod["containers"].fail("there must be a container");
  std::ignore = pod["containers"].items().front().require("image").text();
  for (const char* key : {"env", "volumeMounts", "command", "args", "ports"})
    std::ignore = pod["containers"].items().front()[key].items();
  check_amounts(pod);
  const Cursor metadata = root["metadata"];
  Notebook notebook{metadata["name"].text_or(""), metadata["namespace"].text_or(""), metadata["labels"].text_map(),
                    metadata["annotations"].text_map(), to_object(pod.node()).as_object()};
  notebook.annotations.erase("kubectl.kubernetes.io/last-applied-configuration");
  return notebook;
}

Notebook from_spec(const Cursor& root, const std::optional<StoredEnvironment>& stored) {
  root.allow({"meta", "environment", "spec"});
  const Cursor meta = root["meta"];
  meta.allow({"name", "namespace", "ownerId", "labels"});
  root["spec"].allow({"envVars", "resources"});
  Notebook notebook{.name = lower_case(meta["name"].text_or("")),
                    .namespace_name = meta["namespace"].text_or(""),
                    .labels = meta["labels"].text_map(),
                    .environment = environment_of(root["environment"], stored)};
  if (notebook.environment.image.empty()) root["environment"].fail("name a stored environment, or an image");
  if (const std::string owner = meta["ownerId"].text_or(""); !owner.empty())
    notebook.labels[notebook_owner_label] = owner;
  notebook.annotations[submarine_spec_annotation] = to_json_text(without_secrets(to_object(root.node())));
  Labels env = root["spec"]["envVars"].text_map();
  for (auto& [name, value] : env) value = escape_dollars(value);
  notebook.pod["containers"] = only(
      JsonObject{{"image", notebook.environment.image},
                 {"env", env_list(env)},
                 {"resources", JsonObject{{"limits", json_object(read_resource_string(root["spec"]["resources"]))}}}});
  return notebook;
}

class Builder {
 public:
  Builder(const Notebook& notebook, const NotebookOptions& options)
      : notebook_(notebook),
        options_(options),
        name_(notebook.name),
        path_(notebook_path(notebook.namespace_name, notebook.name)),
        pod_(notebook.pod),
        port_(Field(server()["ports"]).items().empty()
                  ? usual_notebook_port
                  : Field(server()["ports"]).items()[0]["containerPort"].integer(usual_notebook_port)) {}

  NotebookObjects build(const NotebookPlace& place, const std::string& token) && {
    NotebookObjects made{.claim = add_workspace()};
    set_up_server();
    add_packages(pod_, notebook_.environment, "jupyterlab");
    made.root = place.has_operator ? custom_resource() : stateful_set();
    made.dependents.push_back(
        object("v1", "Secret", token_secret_name(name_), "stringData", json_object({{"token", token}})));
    if (!place.has_operator) made.dependents.push_back(service());
    const bool traefik = options_.route == "traefik" || (options_.route == "auto" && !place.traefik_group.empty());
    if (options_.route != "none")
      made.dependents.push_back(
          traefik ? ingress_route(place.traefik_group.empty() ? traefik_groups[0] : place.traefik_group) : ingress());
    return made;
  }

 private:
  JsonObject& server() { return pod_["containers"].as_array().at(0).as_object(); }

  [[nodiscard]] JsonObject object(const std::string& api, const char* kind, const std::string& name, const char* key,
                                  JsonObject content) const {
    Labels labels{{notebook_label, name_}};
    if (notebook_.labels.contains(notebook_owner_label))
      labels[notebook_owner_label] = notebook_.labels.at(notebook_owner_label);
    return {{"apiVersion", api},
            {"kind", kind},
            {"metadata",
             JsonObject{{"name", name}, {"namespace", notebook_.namespace_name}, {"labels", json_object(labels)}}},
            {key, std::move(content)}};
  }

  /// Returns the claim to make, if any.
  JsonObject add_workspace() {
    const std::vector<Field> mounts = Field(server()["volumeMounts"]).items();
    if (std::any_of(mounts.begin(), mounts.end(), [](Field mount) {
          return mount["mountPath"].text() == notebook_home ||
                 mount["mountPath"].text() == std::string(notebook_home) + "/";
        })) {
      if (!options_.claim.empty() || !options_.storage_class.empty() || options_.storage != NotebookOptions().storage)
        throw InputError(fmt::format("the manifest mounts {} itself; leave out --claim and --storage", notebook_home));
      return {};
    }
    const char* const volume =
        Field(pod_["volumes"]).find("name", "workspace").exists() ? "muster-workspace" : "workspace";
    const bool lasting = options_.storage != "none" || !options_.claim.empty();
    const std::string claim = options_.claim.empty() ? workspace_claim_name(name_) : options_.claim;
    append(pod_, "volumes",
           JsonObject{{"name", volume},
                      {lasting ? "persistentVolumeClaim" : "emptyDir",
                       lasting ? json_object({{"claimName", claim}}) : JsonObject()}});
    append(server(), "volumeMounts", json_object({{"name", volume}, {"mountPath", notebook_home}}));
    if (!lasting || !options_.claim.empty()) return {};
    if (const std::string problem = quantity_problem("storage", options_.storage); !problem.empty())
      throw InputError("--storage: " + problem);
    JsonObject spec{{"accessModes", json_array({"ReadWriteOnce"})},
                    {"resources", JsonObject{{"requests", json_object({{"storage", options_.storage}})}}}};
    if (!options_.storage_class.empty()) spec["storageClassName"] = options_.storage_class;
    return object("v1", "PersistentVolumeClaim", claim, "spec", spec);
  }

  void set_up_server() {
    JsonObject& main = server();
    main["name"] = name_;
    main.emplace("workingDir", notebook_home);
    main["ports"] = main["ports"].is_array() ? main["ports"]
                                             : only(JsonObject{{"name", "notebook-port"}, {"containerPort", port_}});
    if (Field(main["env"]).find("name", "JUPYTER_TOKEN").exists())
      throw InputError("muster makes the notebook's JUPYTER_TOKEN; `muster notebook token` prints it");
    for (const auto& [name, value] :
         Labels{{"NB_PREFIX", path_.substr(0, path_.size() - 1)}, {"HOME", notebook_home}}) {
      if (!Field(main["env"]).find("name", name).exists())
        append(main, "env", json_object({{"name", name}, {"value", value}}));
    }
    append(main, "env",
           JsonObject{
               {"name", "JUPYTER_TOKEN"},
               {"valueFrom",
                JsonObject{{"secretKeyRef", json_object({{"name", token_secret_name(name_)}, {"key", "token"}})}}}});
    const std::string port = std::to_string(port_);
    JsonObject probe{{"periodSeconds", 1}, {"timeoutSeconds", 10}, {"failureThreshold", kube::endless_probe_failures}};
    if (main.contains("command") || main.contains("args")) {
      probe["exec"] = JsonObject{{"command", json_array({options_.python, "-c", refusal_probe, port, path_})}};
    } else {
      // Kubeflow's images turn the token off when they start themselves.
      main["command"] = json_array({"sh", "-c", escape_dollars(jupyter_script), escape_dollars(options_.python),
                                    "--ip=0.0.0.0", "--port=" + port, "--ServerApp.base_url=" + path_});
      probe["httpGet"] = JsonObject{{"path", path_ + "api"}, {"port", port_}};
    }
    main["startupProbe"] = probe;
    pod_.emplace("securityContext", JsonObject{{"fsGroup", users_group}});
  }

  [[nodiscard]] JsonObject as_root(JsonObject made, Labels labels) const {
    labels.insert(notebook_.labels.begin(), notebook_.labels.end());
    Labels annotations = notebook_.annotations;
    annotations[notebook_url_annotation] = (options_.host.empty() ? "" : "http://" + options_.host) + path_;
    merge_overlay(made["metadata"],
                  JsonObject{{"labels", json_object(labels)}, {"annotations", json_object(annotations)}});
    return made;
  }

  [[nodiscard]] JsonObject custom_resource() const {
    return as_root(object("kubeflow.org/v1", "Notebook", name_, "spec", {{"template", JsonObject{{"spec", pod_}}}}),
                   {});
  }

  [[nodiscard]] JsonObject stateful_set() const {
    Labels labels = notebook_.labels;
    labels["notebook-name"] = labels["statefulset"] = labels[notebook_label] = name_;
    const JsonObject spec{
        {"replicas", notebook_.annotations.contains(notebook_stopped_annotation) ? 0 : 1},
        {"serviceName", name_},
        // Without this policy, a pod that never got ready would keep the notebook from stopping.
        {"podManagementPolicy", "Parallel"},
        {"selector", JsonObject{{"matchLabels", json_object({{"statefulset", name_}})}}},
        {"template", JsonObject{{"metadata", JsonObject{{"labels", json_object(labels)}}}, {"spec", pod_}}}};
    return as_root(object("apps/v1", "StatefulSet", name_, "spec", spec), {{"muster/kind", "notebook"}});
  }

  [[nodiscard]] JsonObject service() const {
    return object("v1", "Service", name_, "spec",
                  {{"selector", json_object({{"statefulset", name_}})},
                   {"ports", only(JsonObject{{"name", "http"}, {"port", 80}, {"targetPort", port_}})}});
  }

  [[nodiscard]] JsonObject ingress_route(const std::string& group) const {
    const std::string match = (options_.host.empty() ? "" : fmt::format("Host(`{}`) && ", options_.host)) +
                              fmt::format("PathPrefix(`{}`)", path_);
    const JsonObject route{
        {"kind", "Rule"}, {"match", match}, {"services", only(JsonObject{{"name", name_}, {"port", 80}})}};
    return object(group, "IngressRoute", name_, "spec",
                  {{"entryPoints", json_array({options_.entry_point})}, {"routes", only(route)}});
  }

  [[nodiscard]] JsonObject ingress() const {
    const JsonObject backend{{"service", JsonObject{{"name", name_}, {"port", JsonObject{{"number", 80}}}}}};
    JsonObject rule{
        {"http",
         JsonObject{{"paths", only(JsonObject{{"path", path_}, {"pathType", "Prefix"}, {"backend", backend}})}}}};
    if (!options_.host.empty()) rule["host"] = options_.host;
    JsonObject spec{{"rules", only(rule)}};
    if (!options_.ingress_class.empty()) spec["ingressClassName"] = options_.ingress_class;
    return object("networking.k8s.io/v1", "Ingress", name_, "spec", spec);
  }

  const Notebook& notebook_;
  const NotebookOptions& options_;
  std::string name_;
  std::string path_;
  JsonObject pod_;
  std::int64_t port_;
};

}  // namespace

bool is_notebook(const Node& document) {
  if (!is_submarine_spec(document)) return document["kind"].text == "Notebook";
  const std::vector<Node>& parts = document["spec"].children;
  return document["meta"]["framework"].is_null() && std::all_of(parts.begin(), parts.end(), [](const Node& part) {
           return part.key == "envVars" || part.kind != Node::Kind::map;
         });
}

Notebook read_notebook(const Node& document, const std::string& file, const std::string& name,
                       const std::optional<StoredEnvironment>& stored) {
  Labels origins;
  const Cursor root(document, file, origins);
  Notebook notebook = is_submarine_spec(document) ? from_spec(root, stored) : from_manifest(root);
  if (!name.empty()) notebook.name = name;
  if (!is_dns_label(notebook.name) || notebook.name[0] < 'a' || notebook.name.size() > longest_name) {
    root.fail(fmt::format(
        "\"{}\" is not a notebook's name: use up to {} lower-case letters, digits and dashes, starting with a letter",
        notebook.name, longest_name));
  }
  for (const auto& [key, value] : notebook.labels) {
    if (is_label_key(key) && is_label_value(value)) continue;
    root.fail(fmt::format("\"{}\" cannot be {}: use up to 63 letters, digits, dashes, dots and underscores", value,
                          key == notebook_owner_label ? "an owner" : "the label " + key));
  }
  return notebook;
}

NotebookObjects notebook_objects(const Notebook& notebook, const NotebookOptions& options, const NotebookPlace& place,
                                 const std::string& token) {
  // Both of these become part of a route's rule, so they must not hold its syntax.
  if (!is_dns_label(notebook.namespace_name))
    throw InputError("\"" + notebook.namespace_name + "\" is not a namespace's name");
  const std::vector<std::string> steps = split(options.host, '.');
  if (!std::all_of(steps.begin(), steps.end(), is_dns_label))
    throw InputError("--host takes a DNS name, not \"" + options.host + "\"");
  return Builder(notebook, options).build(place, token);
}

std::string notebook_path(const std::string& namespace_name, const std::string& name) {
  return fmt::format("/notebook/{}/{}/", namespace_name, name);
}
std::string token_secret_name(const std::string& notebook) { return notebook + "-token"; }
std::string workspace_claim_name(const std::string& notebook) { return notebook + "-workspace"; }

}  // namespace muster
