#pragma once

#include <map>
#include <string>

#include "kinds/common/job_plan.hpp"

namespace muster {

using Variables = std::map<std::string, Value>;

/// What an operator adds to a pod template.
struct Injection {
  /// Which of the pod's other containers get the variables too.
  enum class Reach : std::uint8_t { main, sidecars, all };

  /// The container that runs the program. It is the first one unless it is named.
  std::string container;
  /// Variables for that container. They replace the template's own, and `$(NAME)` can use them.
  Variables env;
  /// The same, except that the template's own stay.
  Variables default_env;
  Reach reach = Reach::main;
  /// The pods' names, labels and annotations. The template's own labels and annotations stay.
  PodOptions pod;
  /// If it is given, the operator sets this and the pod's host name, whatever the template says.
  std::optional<std::string> subdomain;
  /// These are replaced in the main container, as in `Expansion`.
  Variables paths;
  /// What may stand beside the template's `metadata` and `spec`.
  std::vector<std::string> other_keys;
};

/// On Kubernetes, a field that has no key in a role goes to the pod as it is. On this machine it is ignored if it says
/// where and how a pod is placed, and refused otherwise. Throws `InputError`.
RoleSpec role_from_template(JobDraft& draft, const std::string& name, const Cursor& pod, const Injection& injection);

Cursor first_container(const Cursor& pod);
/// The container's `command`, and then its `args`.
std::vector<std::string> words_of(const Cursor& container);
/// The container's ports that have names.
Ports named_ports(const Cursor& container);
/// Merges `fields` into the spec of the role's pods.
void add_to_pod(RoleSpec& role, const JsonObject& fields);
/// Mounts a folder with executable files in the main container. `texts` has their contents, by their names.
void mount_files(RoleSpec& role, const std::string& folder, const Labels& texts);
/// Keeps the pods that share the label `key` within one domain of `topology`, and all others with that key out of it.
void place_exclusively(RoleSpec& role, const std::string& key, const std::string& topology);
/// On this machine no kubelet tries a container's readiness probe, so this makes it the role's own.
void heed_readiness(JobDraft& draft, RoleSpec& role, const Cursor& container);

}  // namespace muster
