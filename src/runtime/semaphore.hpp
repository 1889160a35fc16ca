#pragma once

#include <cstddef>
#include <list>
#include <memory>

#include "muster/runtime.hpp"

namespace muster {

/// Limits how many tasks hold a permit at once. Tasks get permits in the order that they asked. The semaphore must
/// outlive its permits.
class Semaphore {
  struct Release {
    void operator()(Semaphore* semaphore) const noexcept { semaphore->release(); }
  };

 public:
  using Permit = std::unique_ptr<Semaphore, Release>;

  explicit Semaphore(std::size_t permits) : free_(permits) {}

  Task<Permit> acquire() {
    if (free_ > 0) {
      --free_;
      co_return Permit(this);
    }
    Latch turn;
    const auto place = waiting_.insert(waiting_.end(), &turn);
    try {
      co_await turn.wait();
    } catch (const Cancelled&) {
      if (turn.is_set()) {
        release();
      } else {
        waiting_.erase(place);
      }
      throw;
    }
    co_return Permit(this);
  }

 private:
  void release() noexcept {
    if (waiting_.empty()) {
      ++free_;
      return;
    }
    waiting_.front()->set();
    waiting_.pop_front();
  }

  std::size_t free_;
  std::list<Latch*> waiting_;
};

}  // namespace muster
