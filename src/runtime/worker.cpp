#include "runtime/worker.hpp"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>

#include "runtime/loop_state.hpp"

namespace muster {

struct Worker::Queue {
  struct Entry {
    std::function<void()> job;
    std::function<void()> report;
  };

  void serve() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return closed || !entries.empty(); });
      if (entries.empty()) return;
      Entry entry = std::move(entries.front());
      entries.pop_front();
      lock.unlock();
      std::exchange(entry.job, nullptr)();
      lock.lock();
      --unfinished;
      entry.report();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Entry> entries;
  std::size_t unfinished = 0;
  bool closed = false;
};

Worker::Worker() : queue_(std::make_shared<Queue>()) {}

Worker::~Worker() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(queue_->mutex);
  queue_->closed = true;
  const bool idle = queue_->unfinished == 0;
  lock.unlock();
  queue_->changed.notify_one();
  idle ? thread_.join() : thread_.detach();
}

Task<> Worker::run_erased(std::function<void()> job) {
  struct Outcome {
    Latch done;
    std::exception_ptr error;
  };
  (co_await detail::CurrentNode{})->throw_if_cancelled();
  if (!thread_.joinable()) thread_ = std::thread([queue = queue_] { queue->serve(); });
  const auto outcome = std::make_shared<Outcome>();
  auto guarded = [outcome, job = std::move(job)] {
    try {
      job();
    } catch (...) {
      outcome->error = std::current_exception();
    }
  };
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->entries.push_back({std::move(guarded), detail::expect_from_thread([outcome] { outcome->done.set(); })});
    ++queue_->unfinished;
  }
  queue_->changed.notify_one();
  co_await outcome->done.wait();
  if (outcome->error) std::rethrow_exception(outcome->error);
}

}  // namespace muster
