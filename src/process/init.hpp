#pragma once

#include "muster/task.hpp"

namespace muster {

/// Reaps every child of this process as it ends, until cancelled. PID 1 must do this for orphaned processes. Use it
/// only in a program that owns its whole process. Supervised programs report through their guards, so no exit status is
/// lost.
Task<> reap_orphans();

/// For a container's first process, before it has threads. It returns in a child, and the parent stays to pass signals
/// on, and to exit with the child's status. If the child is killed, it returns again in another, without the back-off
/// that the kubelet would add.
void respawn_when_killed();

/// Raises the soft limit on open files, because each replica needs a few.
void raise_open_file_limit() noexcept;

}  // namespace muster
