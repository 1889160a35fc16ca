#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <type_traits>

#include "muster/runtime.hpp"

namespace muster {

/// A helper thread for calls that have no non-blocking form. Jobs run in order, with every signal blocked. A cancelled
/// caller returns at once while its job keeps running, so a job must own everything that it uses.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// The destructor never waits for a job. If the thread is busy, it is left to finish on its own.
  ~Worker();

  template <class Job, class Result = std::invoke_result_t<Job>>
  Task<Result> run(Job job) {
    if constexpr (std::is_void_v<Result>) {
      co_await run_erased(std::move(job));
    } else {
      auto result = std::make_shared<std::optional<Result>>();
      co_await run_erased([result, job = std::move(job)]() mutable { result->emplace(job()); });
      co_return std::move(**result);
    }
  }

 private:
  struct Queue;
  Task<> run_erased(std::function<void()> job);

  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

/// Runs one job on a thread of its own. As with `Worker`, the job must own everything that it uses.
template <class Job, class Result = std::invoke_result_t<Job>>
Task<Result> run_blocking(Job job) {
  Worker worker;
  co_return co_await worker.run(std::move(job));
}

}  // namespace muster
