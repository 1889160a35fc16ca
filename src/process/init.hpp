#pragma once

#include "muster/task.hpp"

namespace muster {

/// Reaps every child of this process as it ends, until cancelled: PID 1's duty to orphans.
/// Only for a program that owns its whole process. Supervised programs report through their guards, so no status is
/// lost.
Task<> reap_orphans();

/// Lifts the soft limit on open files: each replica needs a few.
void raise_open_file_limit() noexcept;

}  // namespace muster
