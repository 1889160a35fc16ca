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
/// If the reader is slow, bytes queue in memory, and then in a scratch file called the spool. When that is full too,
/// `room` waits.
class Output {
 public:
  struct Limits {
    std::size_t memory = std::size_t{1} << 20;
    std::size_t spool = std::size_t{256} << 20;
  };

  Output(Fd fd, Limits limits);

  /// Does the writing, until cancelled.
  Task<> run();

  /// Calls `append` with the queue, so that it can add bytes. Once writing has failed, this does nothing.
  template <class Append>
  void write_with(Append append) {
    if (error_ != 0) return;
    const std::size_t before = queued_.size();
    append(queued_);
    accepted_ += queued_.size() - before;
    changed_.notify();
  }
  void write(std::string_view bytes);
  Task<> room();
  /// Waits until all is written, or writing has failed.
  Task<> flush();
  /// The same, but only for what it has been given so far.
  Task<> catch_up();
  /// A number that rises whenever bytes have been written.
  [[nodiscard]] std::size_t progress() const noexcept { return *pieces_written_; }
  /// Waits until `progress` has passed that number, or writing has failed.
  Task<> until_beyond(std::size_t seen);
  /// Waits until the reader has read nothing for `patience`, although bytes are waiting for it.
  Task<> stalled(Duration patience);
  /// Drops the queued bytes and all later ones, as if a write had failed with the `errno` value `error`.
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
  std::size_t accepted_ = 0;
  std::size_t written_ = 0;
  int error_ = 0;
  bool writing_ = false;
  /// The writer's thread increments this, so it is shared and atomic.
  std::shared_ptr<std::atomic<std::size_t>> pieces_written_ = std::make_shared<std::atomic<std::size_t>>(0);
  Notifier changed_;
  /// Those who wait for room have their own, since they may be thousands, and each write is a change.
  Notifier emptied_;
  Worker writer_;

  // The spool is a ring buffer. Its bytes are older than those in `queued_`.
  std::shared_ptr<Fd> spool_ = std::make_shared<Fd>();
  std::size_t spool_read_ = 0;
  std::size_t spool_written_ = 0;
  bool spilling_ = false;
  Worker spiller_;
};

}  // namespace muster
