#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>

#include "muster/runtime.hpp"

namespace muster::detail {

using Timers = std::multimap<TimePoint, Wait*>;

/// Queues a finished wait on this thread's loop.
void schedule(Wait& wait) noexcept;
/// The loop finishes `wait` at `time` and erases the entry, unless it is removed first.
Timers::iterator add_timer(TimePoint time, Wait& wait);
void remove_timer(Timers::iterator timer);

/// Returns a function that another thread calls once, to have `arrived` run on this loop.
/// That function does nothing once the loop is gone. The test clock does not jump until it has been called.
std::function<void()> expect_from_thread(std::function<void()> arrived);

/// Starts `task` under `node` on the loop's next turn, and calls `ended` once its frame is destroyed.
void launch(Task<> task, CancelNode& node, std::function<void(const std::exception_ptr&)> ended);

}  // namespace muster::detail
