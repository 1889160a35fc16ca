#include "logs/output.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace muster {
namespace {
using namespace std::chrono_literals;

/// Writes are kept this small so that a slow reader still shows progress, and is not mistaken for a stalled one.
constexpr std::size_t write_piece = std::size_t{16} << 10;
constexpr std::size_t spool_piece = std::size_t{256} << 10;
/// A reader that takes this many pieces in this time is not slow, even if the programs are faster.
constexpr std::size_t brisk_pieces = 64;
constexpr Duration brisk_time = 50ms;
/// With a wide pipe, the reader and the writer wake each other less often. But Linux limits the room in all of a user's
/// pipes together, so a pipe is widened only once this much has gone through it.
constexpr std::size_t flood = std::size_t{8} << 20;
constexpr int wide_pipe = 1 << 20;

/// It does nothing to what is no pipe, or where the limits do not allow it.
void widen_pipe(int fd) {
  if (::fcntl(fd, F_GETPIPE_SZ) < wide_pipe) ::fcntl(fd, F_SETPIPE_SZ, wide_pipe);
}

/// Gives the `errno` value of a failure, or 0.
int write_in_pieces(int fd, std::string_view bytes, std::atomic<std::size_t>& pieces) {
  // A file has no reader to wait for, and takes large writes at a lower cost.
  struct stat kind{};
  const std::size_t at_once = ::fstat(fd, &kind) == 0 && S_ISREG(kind.st_mode) ? brisk_pieces : 1;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, at_once * write_piece);
    if (const int failure = write_fully(fd, part)) return failure;
    bytes.remove_prefix(part.size());
    pieces += (part.size() + write_piece - 1) / write_piece;
  }
  return 0;
}

}  // namespace

Output::Output(Fd fd, Limits limits) : fd_(std::make_shared<Fd>(std::move(fd))), limits_(limits) {}

void Output::write(std::string_view bytes) {
  write_with([&](std::string& queue) { queue += bytes; });
}

Task<> Output::room() {
  while (queued_.size() >= limits_.memory) co_await emptied_.wait();
}

Task<> Output::flush() {
  return changed_.until([this] { return error_ != 0 || (queued_.empty() && !writing_ && !spilling_ && !spooled()); });
}

Task<> Output::catch_up() {
  return changed_.until([this, wanted = accepted_] { return error_ != 0 || written_ >= wanted; });
}

Task<> Output::until_beyond(std::size_t seen) {
  return changed_.until([this, seen] { return error_ != 0 || progress() != seen; });
}

Task<> Output::failed() {
  return changed_.until([this] { return error_ != 0; });
}

Task<> Output::stalled(Duration patience) {
  while (true) {
    co_await changed_.until([this] { return writing_; });
    const std::size_t done = *pieces_written_;
    co_await sleep_for(patience);
    if (*pieces_written_ == done) co_return;
  }
}

void Output::abandon(int error) {
  if (error_ == 0) error_ = error;
  queued_ = std::string();
  emptied_.notify();
  changed_.notify();
}

Task<> Output::run() { return alongside(write_out(), spill()); }

Task<> Output::write_out() {
  const auto batch = std::make_shared<std::string>();
  while (true) {
    co_await changed_.until([this] { return error_ == 0 && (spooled() || (!queued_.empty() && !spilling_)); });
    const std::size_t offset = spooled() ? spool_read_ % limits_.spool : 0;
    const std::size_t size = std::min({spool_written_ - spool_read_, limits_.spool - offset, spool_piece});
    batch->clear();
    if (size == 0) {
      batch->swap(queued_);
      emptied_.notify();
    }
    writing_ = true;
    changed_.notify();
    const int error = co_await writer_.run([fd = fd_, spool = spool_, batch, offset, size, pieces = pieces_written_] {
      if (size > 0) *batch = read_at(spool->get(), offset, size);
      return write_in_pieces(fd->get(), *batch, *pieces);
    });
    if (written_ < flood && written_ + batch->size() >= flood) widen_pipe(fd_->get());
    written_ += batch->size();
    spool_read_ += size;
    if (!spooled() && !spilling_) spool_read_ = spool_written_ = 0;
    writing_ = false;
    // `stalled` may have begun to watch this write after the thread had already finished it.
    ++*pieces_written_;

    if (error != 0) abandon(error);
    changed_.notify();
  }
}

Task<> Output::spill() {
  const auto fits = [this] { return spool_written_ - spool_read_ + queued_.size() <= limits_.spool; };
  const auto due = [&] { return queued_.size() >= limits_.memory && fits(); };
  for (std::size_t slow_until = 0;;) {
    co_await changed_.until(due);
    // The spool costs two more copies of each byte, so the reader has to prove slow, and again after each megabyte.
    // While a brisk one empties the spool, the programs get one turn in each wait.
    if (const std::size_t before = progress(); before >= slow_until) {
      co_await with_timeout(brisk_time, changed_.until([&] { return !due(); }));
      const bool is_slow = progress() < before + brisk_pieces;
      if (!due() || (!is_slow && !spooled())) continue;
      if (is_slow) slow_until = progress() + brisk_pieces;
    }
    const auto batch = std::make_shared<std::string>(std::exchange(queued_, {}));
    spilling_ = true;
    emptied_.notify();
    changed_.notify();
    try {
      co_await spiller_.run([spool = spool_, batch, start = spool_written_, ring = limits_.spool] {
        if (!*spool) *spool = open_scratch_file();
        for (std::size_t done = 0; done < batch->size();) {
          const std::size_t offset = (start + done) % ring;
          const ssize_t count = ::pwrite(spool->get(), batch->data() + done,
                                         std::min(batch->size() - done, ring - offset), static_cast<off_t>(offset));
          if (count <= 0) throw_errno("cannot spool");
          done += count;
        }
      });
    } catch (const Error&) {
      // If the spool cannot be written, the programs are slowed down sooner, but no output is lost.
      if (error_ == 0) queued_.insert(0, *batch);
      spilling_ = false;
      changed_.notify();
      co_return;
    }
    spool_written_ += batch->size();
    spilling_ = false;
    changed_.notify();
  }
}

}  // namespace muster
