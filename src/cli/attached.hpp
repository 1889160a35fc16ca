#pragma once

#include "cli/commands.hpp"
#include "drivers/driver.hpp"

namespace muster::cli {

/// Runs a plan in the foreground, with its output, progress and control socket; or prints it, for a dry run.
/// Meanwhile signals stop the session instead of cancelling the command. Returns muster's exit status.
Task<int> run_attached(Context& context, Plan plan, SessionOptions options, Driver* driver = nullptr);

/// Hands a session to a coordinator in the cluster; or prints it, for a dry run. With --follow it goes on as `logs -f`.
Task<int> run_detached(Context& context, Order order);

/// Waits until the far end of the pipe `fd` has been closed; for ever, if there is none.
Task<> await_hang_up(std::optional<int> fd);

}  // namespace muster::cli
