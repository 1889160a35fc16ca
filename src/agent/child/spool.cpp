#include "agent/child/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace muster::agent {
namespace {

constexpr std::size_t batch_size = 64 << 10;
constexpr std::size_t batches_in_memory = 8;
/// The two streams can each add a read's worth beyond the cap.
constexpr std::size_t ring_slack = std::size_t{1} << 20;

std::int64_t wall_time() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

bool write_at(Fd& file, const std::string& folder, std::size_t offset, const std::string& bytes) {
  if (!file) {
    std::string path = folder + "/spool-XXXXXX";
    file = Fd(::mkostemp(path.data(), O_CLOEXEC));
    if (file) ::unlink(path.c_str());
  }
  return ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

}  // namespace

Spool::Spool(std::string folder, Limits limits) : folder_(std::move(folder)), limits_(limits) {
  if (folder_.empty()) limits_.cap = batches_in_memory * batch_size;
}

bool Spool::has_room_in_memory() const noexcept { return sealed_in_memory_ < batches_in_memory; }

void Spool::append(Stream stream, std::int64_t time, std::string_view bytes) {
  size_ -= open_.size();
  put(open_, Piece{stream, time, std::exchange(lost_, 0), added_.of(stream) += bytes.size(), bytes});
  size_ += open_.size();
  changed_.notify();
}

Task<> Spool::add(Stream stream, std::string_view bytes) {
  const std::int64_t time = wall_time();
  co_await changed_.until([this] { return size_ < limits_.cap || abandoned_; });
  const auto fits = [this] { return !disk_is_full_ || has_room_in_memory() || abandoned_; };
  if (!fits() && (lost_ > 0 || !co_await with_timeout(limits_.patience, changed_.until(fits)))) {
    lost_ += bytes.size();
    co_return;
  }
  if (abandoned_) co_return;
  const Semaphore::Permit permit = co_await turn_.acquire();
  append(stream, time, bytes);
  if (open_.size() >= batch_size) co_await seal();
}

Task<> Spool::seal() {
  Batch batch{.offset = next_offset_, .size = open_.size()};
  bool is_on_disk = false;
  if (!has_room_in_memory()) {
    is_on_disk = co_await disk_.run([file = file_, folder = folder_, offset = batch.offset, bytes = open_] {
      return write_at(*file, folder, offset, bytes);
    });
    disk_is_full_ = !is_on_disk;
  }
  if (is_on_disk) {
    next_offset_ = next_offset_ + batch.size > limits_.cap + ring_slack ? 0 : next_offset_ + batch.size;
  } else {
    batch.bytes = std::move(open_);
    ++sealed_in_memory_;
  }
  open_.clear();
  sealed_.push_back(std::move(batch));
}

void Spool::finish() {
  if (lost_ > 0) append(Stream::out, wall_time(), "");
  finished_ = true;
  changed_.notify();
}

void Spool::abandon() {
  abandoned_ = true;
  changed_.notify();
}

Task<> Spool::until_filled() {
  return changed_.until([this] { return size_ > 0 || finished_; });
}

Task<std::string> Spool::take() {
  co_await until_filled();
  const Semaphore::Permit permit = co_await turn_.acquire();
  std::string bytes;
  if (sealed_.empty()) {
    bytes = std::exchange(open_, {});
    // All has been read, so the file's room can be given back.
    if (std::exchange(next_offset_, 0) > 0) co_await disk_.run([file = file_] { file->close(); });
  } else {
    Batch batch = std::move(sealed_.front());
    sealed_.pop_front();
    bytes = std::move(batch.bytes);
    if (bytes.empty()) {
      bytes = co_await disk_.run([file = file_, batch] { return read_at(file->get(), batch.offset, batch.size); });
    } else {
      --sealed_in_memory_;
    }
  }
  size_ -= bytes.size();
  changed_.notify();
  co_return bytes;
}

}  // namespace muster::agent
