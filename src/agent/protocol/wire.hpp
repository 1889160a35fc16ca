#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "muster/runtime.hpp"
#include "runtime/stream.hpp"

namespace muster::agent {

constexpr std::size_t largest_frame = std::size_t{1} << 20;

/// A stream as frames, each compressed if that pays. They are checked against damage, or encrypted and authenticated
/// once the wire is sealed. A damaged or oversized frame throws `Error`, as does the end of the stream. One send and
/// one receive may be under way at a time, and after a failed or cancelled call the wire is of no more use.
class Wire {
 public:
  using Key = std::array<unsigned char, 32>;

  /// The stream must outlive it.
  explicit Wire(ByteStream& stream) : stream_(stream) {}

  Task<> send(std::string_view payload);
  Task<std::string> receive();

  // These are for what comes before the first frame.
  Task<> write_bytes(std::string_view bytes) { return stream_.write(bytes); }
  Task<std::string> read_bytes(std::size_t size);
  Task<std::string> read_line();
  void seal(const Key& incoming, const Key& outgoing);

  /// It rises with each byte that arrives, even if that is only part of a frame.
  [[nodiscard]] std::uint64_t bytes_heard() const noexcept { return heard_; }

 private:
  struct Direction {
    Key key;
    std::uint64_t frames = 0;
  };

  ByteStream& stream_;
  /// What the stream's last read has brought and nobody has taken yet.
  std::string_view unread_;
  std::uint64_t heard_ = 0;
  std::optional<Direction> incoming_;
  std::optional<Direction> outgoing_;
};

}  // namespace muster::agent
