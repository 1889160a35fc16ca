#pragma once

#include <string>

#include "plan/cursor.hpp"
#include "recipes/jobs/kinds.hpp"
#include "runtime/json.hpp"

namespace muster {

/// A job's custom resource, as the user typed it or as another recipe has written it.
struct JobManifest {
  const JobKind* kind = nullptr;
  Node document;
  std::string file;
  std::string name;
  /// Empty unless the manifest names one.
  std::string namespace_name;
};

/// Checks what both an operator and a session need. A non-empty `name` replaces the manifest's. Throws `InputError`.
JobManifest read_manifest(Node document, const std::string& file, const std::string& name = "");

/// Refuses amounts in a pod's spec that Kubernetes would refuse or misread, such as `512m` of memory.
void check_amounts(const Cursor& pod);

/// A manifest or a part of one for the API server, where `value: 5` and its like are text.
Json to_object(const Node& node);
/// All of it, in `namespace_name`, and without what `kubectl get` adds.
JsonObject object_for(const Node& document, const std::string& name, const std::string& namespace_name);
/// With the values of names such as `DB_PASSWORD`, and passwords in URLs, blanked.
Json without_secrets(Json object);
constexpr const char* hidden_value = "(hidden)";

/// So that Kubernetes does not expand `$(NAME)` in it.
std::string escape_dollars(std::string_view text);
/// An object's `env` list.
JsonArray env_list(const Labels& variables);
/// An array of one item, which braces would not give.
JsonArray only(Json item);

}  // namespace muster
