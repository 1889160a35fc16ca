#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include "muster/runtime.hpp"
#include "runtime/file.hpp"
#include "runtime/worker.hpp"

namespace muster {

/// Writes to a descriptor that may block, in order, without blocking the loop.
/// Behind a slow reader, bytes queue in memory, then in a scratch file; when that is full too, `room` waits.
class Output {
 public:
  struct Limits {
    std::size_t memory = std::size_t{1} << 20;
    std::size_t spool = std::size_t{256} << 20;
  };

  Output(Fd fd, Limits limits);

  /// Does the writing, until cancelled.
  Task<> run();

  /// Lets `append` add to the queue. After a failure, bytes are dropped.
  template <class Append>
  void write_with(Append append) {
    if (error_ != 0) return;
    append(queued_);
    changed_.notify();
  }
  void write(std::string_view bytes);
  Task<> room();
  /// Waits until all is written, or writing has failed.
  Task<> flush();
  /// Waits until the reader has taken nothing for `patience`, though there is something to take.
  Task<> stalled(Duration patience);
  /// Drops what is queued and all that follows, as after the failure `error`.
  void abandon(int error);
  Task<> failed();
  /// The `errno` value that stopped the writing, or 0.
  [[nodiscard]] int error() const noexcept { return error_; }

 private:
  Task<> write_out();
  Task<> spill();
  [[nodiscard]] bool spooled() const noexcept { return spool_read_ < spool_written_; }

  std::shared_ptr<Fd> fd_;
  Limits limits_;
  std::string queued_;
  int error_ = 0;
  bool writing_ = false;
  /// Counted by the writer's thread.
  std::shared_ptr<std::atomic<std::size_t>> pieces_written_ = std::make_shared<std::atomic<std::size_t>>(0);
  Notifier changed_;
  Worker writer_;

  // The spool is a ring. What it holds is older than `queued_`.
  std::shared_ptr<Fd> spool_ = std::make_shared<Fd>();
  std::size_t spool_read_ = 0;
  std::size_t spool_written_ = 0;
  bool spilling_ = false;
  Worker spiller_;
};

}  // namespace muster
