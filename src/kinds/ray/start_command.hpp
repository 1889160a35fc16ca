#pragma once

// The `ray start` of one of a cluster's groups.

#include "kinds/common/pod_template.hpp"

namespace muster {

/// `params` are muster's own. On this machine they outrank the group's `rayStartParams`, and elsewhere they give way.
Value ray_start_command(const Cursor& group, bool is_head, Variables params, bool local);

}  // namespace muster
