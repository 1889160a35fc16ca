#pragma once

#include <map>
#include <string>

#include "kinds/common/job_plan.hpp"

namespace muster {

/// What an operator adds to a pod template.
struct Injection {
  /// The container that runs the program.
  std::string container;
  /// Variables for that container. They replace the template's own, and `$(NAME)` can use them.
  std::map<std::string, Value> env;
  /// Whether the pod's other containers get these variables too. Init steps never do.
  bool in_sidecars = false;
  Labels labels;
};

/// On Kubernetes, a field that has no key in a role goes to the pod as it is. On this machine it is ignored if it says
/// where and how a pod is placed, and refused otherwise. Throws `InputError`.
RoleSpec role_from_template(JobDraft& draft, const std::string& name, const Cursor& pod, const Injection& injection);

}  // namespace muster
