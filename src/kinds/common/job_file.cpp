#include "kinds/common/job_file.hpp"

#include <fmt/core.h>

#include <set>

#include "kinds/registry.hpp"

namespace muster {
namespace {

std::string group_of(const Node& document) {
  const std::string& version = document["apiVersion"].text;
  return contains(version, "/") ? version.substr(0, version.find('/')) : "";
}

bool is_companion(const Node& document) {
  static const std::set<std::string> kinds{"/Service", "/ConfigMap", "/Secret", "/PersistentVolumeClaim",
                                           "trainer.kubeflow.org/TrainingRuntime"};
  return kinds.contains(group_of(document) + "/" + document["kind"].text);
}

bool is_the_clusters(const Node& document) {
  static const std::set<std::string> groups{"apiextensions.k8s.io",      "kueue.x-k8s.io",    "node.k8s.io",
                                            "rbac.authorization.k8s.io", "scheduling.k8s.io", "scheduling.volcano.sh",
                                            "scheduling.x-k8s.io",       "storage.k8s.io"};
  static const std::set<std::string> kinds{"ClusterTrainingRuntime", "LimitRange",    "Namespace",
                                           "PersistentVolume",       "ResourceQuota", "ServiceAccount"};
  return groups.contains(group_of(document)) || kinds.contains(document["kind"].text);
}

}  // namespace

std::string describe_document(const Node& document) {
  return fmt::format("the {} {}", document["kind"].text, document["metadata"]["name"].text);
}

JobFile sort_documents(std::vector<Node> documents, const std::string& file) {
  if (documents.empty()) throw InputError(file + " is empty");
  JobFile sorted;
  std::set<std::string> seen;
  for (Node& document : documents) {
    if (!is_companion(document)) {
      (is_the_clusters(document) ? sorted.passed_over : sorted.jobs).push_back(std::move(document));
      continue;
    }
    Labels origins;
    const Cursor root(document, file, origins);
    std::ignore = root.require("apiVersion");
    const std::string& kind = document["kind"].text;
    std::vector<std::string> keys{"spec", "status"};
    if (kind == "ConfigMap") keys = {"data", "binaryData", "immutable"};
    if (kind == "Secret") keys = {"data", "stringData", "immutable", "type"};
    keys.insert(keys.end(), {"apiVersion", "kind", "metadata"});
    root.allow(keys);
    const Cursor name = root["metadata"].require("name");
    if (!seen.insert(describe_document(document)).second)
      name.fail(describe_document(document) + " stands twice in the file");
    for (const char* key : {"labels", "annotations"}) std::ignore = root["metadata"][key].text_map();
    sorted.companions.push_back(std::move(document));
  }
  if (sorted.jobs.empty())
    throw InputError(fmt::format("{} holds no job; the kinds are {}", file, join(kind_names(), ", ")));
  return sorted;
}

}  // namespace muster
