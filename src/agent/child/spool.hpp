#pragma once

#include <deque>
#include <memory>

#include "agent/protocol/messages.hpp"
#include "runtime/file.hpp"
#include "runtime/semaphore.hpp"
#include "runtime/worker.hpp"

namespace muster::agent {

/// Keeps one program's output until it can be sent: a little in memory, and the rest in a nameless file.
class Spool {
 public:
  struct Limits {
    /// At this size `add` waits, which slows the program.
    std::size_t cap = std::size_t{320} << 20;
    /// If the disk is full, this is how long `add` waits for the reader before it drops output.
    Duration patience = std::chrono::seconds(10);
  };

  /// With no folder, it keeps only what fits in memory, and then waits.
  Spool(std::string folder, Limits limits);

  /// Stamps the bytes with the time. Calls for the two streams may overlap.
  Task<> add(Stream stream, std::string_view bytes);
  /// Says that no more will be added.
  void finish();
  /// Says that nobody will take any more, so that `add` need not wait or keep anything.
  void abandon();
  /// Waits until `take` would not have to. Unlike that, it can be cancelled at no loss.
  Task<> until_filled();
  /// Gives the body of an `output` message, or nothing at the end.
  Task<std::string> take();
  /// How much it holds if its disk has as much as it may have, so that `add` waits. Otherwise it is 0.
  [[nodiscard]] std::uint64_t cap_if_reached() const noexcept {
    return !folder_.empty() && size_ >= limits_.cap && !abandoned_ ? limits_.cap : 0;
  }

 private:
  struct Batch {
    /// It is empty if the batch is on disk.
    std::string bytes;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  [[nodiscard]] bool has_room_in_memory() const noexcept;
  void append(Stream stream, std::int64_t time, std::string_view bytes);
  Task<> seal();

  std::string folder_;
  Limits limits_;
  std::deque<Batch> sealed_;
  /// The newest batch, which still grows.
  std::string open_;
  std::size_t size_ = 0;
  std::size_t sealed_in_memory_ = 0;
  /// The file is a ring, and the next batch goes here.
  std::size_t next_offset_ = 0;
  std::shared_ptr<Fd> file_ = std::make_shared<Fd>();
  std::uint64_t lost_ = 0;
  Offsets added_;
  bool disk_is_full_ = false;
  bool finished_ = false;
  bool abandoned_ = false;
  /// It is held while a batch is on its way to the disk or back.
  Semaphore turn_{1};
  Notifier changed_;
  Worker disk_;
};

}  // namespace muster::agent
