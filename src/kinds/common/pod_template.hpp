#pragma once

#include <map>
#include <string>

#include "kinds/common/job_plan.hpp"

namespace muster {

/// What an operator adds to a pod template.
struct Injection {
  /// The container that runs the program.
  std::string container;
  /// For that container; they outrank the template's, and `$(NAME)` can use them.
  std::map<std::string, Value> env;
  /// Whether the other containers, but for init steps, get them too.
  bool in_sidecars = false;
  Labels labels;
};

/// On Kubernetes, what a role has no key for goes to its pod as it is. On this machine it is ignored if it only says
/// where and how a pod is placed, and refused otherwise. Throws `InputError`.
RoleSpec role_from_template(JobDraft& draft, const std::string& name, const Cursor& pod, const Injection& injection);

}  // namespace muster
