#pragma once

// Structured concurrency on one thread. Use everything here from the thread that runs the `Loop`.

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>

#include "muster/task.hpp"

namespace muster {

using Duration = std::chrono::steady_clock::duration;
using TimePoint = std::chrono::steady_clock::time_point;

namespace detail {

class LoopState;

template <class T>
Task<> store(Task<T> task, Maybe<T>& result) {
  if constexpr (std::is_void_v<T>) {
    co_await task;
    result = true;
  } else {
    T value = co_await task;
    if (!result) result.emplace(std::move(value));
  }
}

/// Runs `task` through a combinator that takes only `Task<>`, and returns the task's result.
template <class T, class... Rest>
Task<T> typed(Task<> (*combinator)(Task<>, Rest...), Task<T> task, Rest... rest) {
  Maybe<T> result{};
  co_await combinator(store(std::move(task), result), std::move(rest)...);
  co_return std::move(*result);
}

/// Without a result it needs no frames of its own.
template <class... Rest>
Task<> typed(Task<> (*combinator)(Task<>, Rest...), Task<> task, Rest... rest) {
  return combinator(std::move(task), std::move(rest)...);
}

Task<> race(Task<> first, Task<> second);
Task<> alongside(Task<> work, Task<> background);
Task<> shield(Task<> work);
Task<> finally(Task<> work, Task<> clean_up, Duration limit);
Task<> stoppable(Task<> work, Task<> stop);

}  // namespace detail

/// The event loop. A thread has at most one at a time.
class Loop {
 public:
  enum class Clock : std::uint8_t {
    real,
    test,  ///< Time stands still while any task can run, and then jumps to the next timer.
  };

  explicit Loop(Clock clock = Clock::real);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  /// Runs `task` to its end, and returns its result or throws its error.
  template <class T>
  T run(Task<T> task) {
    Maybe<T> result{};
    run_root(detail::store(std::move(task), result));
    if constexpr (!std::is_void_v<T>) return std::move(*result);
  }

 private:
  void run_root(Task<> task);
  std::unique_ptr<detail::LoopState> state_;
};

TimePoint now();
Task<> sleep_until(TimePoint time);
/// The duration counts from when the task is awaited, not from when it is created.
Task<> sleep_for(Duration duration);
/// Like `sleep_for`, but ends at once when an enclosing scope is hurried.
Task<> grace_period(Duration duration);
/// Lets other tasks run, and notices cancellation.
Task<> yield();
/// Waits until it is cancelled.
Task<> forever();

/// Wakes the tasks that wait for some state to change. The notifier must outlive those tasks.
class Notifier {
 public:
  void notify() noexcept;
  /// Waits for the next `notify`.
  Task<> wait();
  /// Waits until `condition` holds, checking it after each `notify`. Returns at once if it already holds.
  Task<> until(std::function<bool()> condition);

 private:
  detail::Link<detail::Wait> waiters_;
};

/// A flag that tasks can wait for. Once it is set, it stays set.
class Latch {
 public:
  void set() noexcept;
  [[nodiscard]] bool is_set() const noexcept { return set_; }
  Task<> wait();

 private:
  bool set_ = false;
  Notifier changed_;
};

/// Owns concurrent tasks. `with_scope` creates it.
class Scope {
 public:
  /// Starts `task` after the caller next suspends. In a cancelled scope the task still starts, and its first wait
  /// throws `Cancelled`.
  void spawn(Task<> task);
  /// Keeps `function`, and so a lambda's captures, alive while its task runs.
  template <std::invocable Function>
  void spawn(Function function) {
    spawn([](Function kept) -> Task<> { co_await kept(); }(std::move(function)));
  }

  /// Makes every wait in the scope throw `Cancelled`, now and later. Only the first reason is kept.
  void cancel(std::string reason);
  /// Ends every `grace_period` in the scope, now and later, even those inside a `shield`.
  void hurry();
  [[nodiscard]] bool cancelled() const noexcept { return node_.reason() != nullptr; }

 private:
  friend Task<> with_scope(std::function<Task<>(Scope&)> body);
  explicit Scope(detail::CancelNode* parent) : node_(parent) {}
  void child_ended(const std::exception_ptr& error);

  detail::CancelNode node_;
  std::size_t children_ = 0;
  Notifier child_ended_;
  std::exception_ptr first_error_;
  bool cut_short_ = false;
};

/// Runs `body`, and then waits for every task that was spawned in the scope. The first failure cancels the other tasks
/// and is rethrown. After the scope's own `cancel` this returns normally, but the cancellation of an outer scope is
/// thrown on to the caller. The locals of `body` are destroyed when it returns, so spawned tasks must not refer to
/// them.
Task<> with_scope(std::function<Task<>(Scope&)> body);

/// Runs both tasks, and passes on the result or error of the one that ends first. The other is cancelled and waited
/// for.
template <class T>
Task<T> race(Task<T> first, Task<T> second) {
  Maybe<T> result{};
  co_await detail::race(detail::store(std::move(first), result), detail::store(std::move(second), result));
  co_return std::move(*result);
}

template <>
inline Task<> race(Task<> first, Task<> second) {
  return detail::race(std::move(first), std::move(second));
}

/// Runs `work`, and cancels it if `limit` ends first. If `work` still produces a result, that result is returned.
template <class T>
Task<Maybe<T>> run_until(Task<T> work, Task<> limit) {
  Maybe<T> result{};
  co_await detail::race(detail::store(std::move(work), result), std::move(limit));
  co_return std::move(result);
}

template <class T>
Task<Maybe<T>> with_timeout(Duration limit, Task<T> work) {
  return run_until(std::move(work), sleep_for(limit));
}

template <class T>
Task<Maybe<T>> with_deadline(TimePoint limit, Task<T> work) {
  return run_until(std::move(work), sleep_until(limit));
}

/// Runs `background` for as long as `work` runs, and then cancels it. `background` may end earlier. If it fails, `work`
/// is cancelled.
template <class T>
Task<T> alongside(Task<T> work, Task<> background) {
  return detail::typed(detail::alongside, std::move(work), std::move(background));
}

/// Protects `work` from outer cancellation, so `work` needs a time limit of its own. The caller's next wait still sees
/// the cancellation.
template <class T>
Task<T> shield(Task<T> work) {
  return detail::typed(detail::shield, std::move(work));
}

/// Runs `clean_up` after `work`, whether that succeeded, failed or was cancelled. `clean_up` is shielded from
/// cancellation, and runs for at most `limit`. If both fail, the first error is rethrown.
template <class T>
Task<T> finally(Task<T> work, Task<> clean_up, Duration limit) {
  return detail::typed(detail::finally, std::move(work), std::move(clean_up), limit);
}

/// Lets `work` end in good order when the caller is cancelled: `work` goes on, shielded, and `stop` starts beside it.
/// When either of the two then ends, the other is cancelled, and `Cancelled` is thrown to the caller.
template <class T>
Task<T> stoppable(Task<T> work, Task<> stop) {
  return detail::typed(detail::stoppable, std::move(work), std::move(stop));
}

/// Delays that double from `first` up to `longest`, each stretched at random by up to the fraction `jitter`.
class Backoff {
 public:
  Backoff(Duration first, Duration longest, double jitter = 0.0) noexcept
      : first_(first), longest_(longest), next_(first), jitter_(jitter) {}
  Duration next();
  void reset() noexcept { next_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  Duration next_;
  double jitter_;
};

/// Catches the given signals for as long as this object lives. The library installs no other signal handlers.
class Signals {
 public:
  Signals(std::initializer_list<int> numbers);
  ~Signals();
  /// Waits for the next signal, and returns its number. Signals that arrive between calls are queued.
  Task<int> next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
