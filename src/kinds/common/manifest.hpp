#pragma once

#include <string>

#include "kinds/kind.hpp"
#include "plan/cursor.hpp"
#include "plan/pod_fields.hpp"
#include "plan/secrets.hpp"

namespace muster {

/// A job's custom resource, as the user typed it or as another recipe has written it.
struct JobManifest {
  const Kind* kind = nullptr;
  Node document;
  std::string file;
  std::string name;
  /// Empty unless the manifest names one.
  std::string namespace_name;
};

/// Checks what both an operator and a session need. A non-empty `name` replaces the manifest's. Throws `InputError`.
JobManifest read_manifest(Node document, const std::string& file, const std::string& name = "");

/// A pod template for a manifest that muster writes. `memory_setting` is what the user has typed for the memory limit.
JsonObject pod_template(JsonObject spec, const std::string& memory_setting);

/// Refuses amounts in a pod's spec that Kubernetes would refuse or misread, such as `512m` of memory.
void check_amounts(const Cursor& pod);

/// A manifest or a part of one as JSON for the API server. Fields that must be text become text, as in `value: 5`.
Json to_object(const Node& node);
/// The whole manifest for the API server, in `namespace_name` and without what `kubectl get` adds.
JsonObject object_for(const Node& document, const std::string& name, const std::string& namespace_name);
}  // namespace muster
