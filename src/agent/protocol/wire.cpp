#include "agent/protocol/wire.hpp"

#include <lz4.h>
#include <sodium.h>

#include "agent/protocol/checksum.hpp"
#include "agent/protocol/codec.hpp"

// A frame is its length in 4 bytes, a body, and 16 bytes that check the body. The body is the payload's size in 4 bytes
// and its LZ4 form, or 4 zero bytes and the payload as it is.

namespace muster::agent {
namespace {

constexpr std::size_t length_size = 4;
constexpr std::size_t check_size = crypto_aead_chacha20poly1305_ietf_ABYTES;
static_assert(check_size == Checksum::size);
constexpr std::size_t worth_compressing = 256;

unsigned char* raw(std::string& bytes, std::size_t offset) {
  return reinterpret_cast<unsigned char*>(bytes.data() + offset);
}

/// Each direction has a key of its own, so a frame's number serves as its nonce. That also exposes a replayed frame.
std::string nonce_of(std::uint64_t number) {
  std::string nonce = encode(number);
  nonce.resize(crypto_aead_chacha20poly1305_ietf_NPUBBYTES);
  return nonce;
}

void append_body(std::string& frame, std::string_view payload) {
  const std::size_t start = frame.size();
  if (payload.size() >= worth_compressing) {
    const int size = static_cast<int>(payload.size());
    const int room = size - size / 8;
    put(frame, static_cast<std::uint32_t>(size));
    frame.resize(frame.size() + room);
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `size` is its size.
    const int packed = LZ4_compress_default(payload.data(), &frame[start + length_size], size, room);
    frame.resize(packed > 0 ? start + length_size + packed : start);
    if (packed > 0) return;
  }
  put(frame, std::uint32_t{0});
  frame += payload;
}

std::string payload_of(std::string body) {
  const auto size = Reader(body).next<std::uint32_t>();
  if (size == 0) return std::move(body.erase(0, length_size));
  if (size > largest_frame) throw Error("a frame is too large");
  std::string payload(size, '\0');
  if (LZ4_decompress_safe(&body[length_size], payload.data(), static_cast<int>(body.size() - length_size),
                          static_cast<int>(size)) != static_cast<int>(size)) {
    throw Error("a frame is malformed");
  }
  return payload;
}

}  // namespace

void Wire::seal(const Key& incoming, const Key& outgoing) {
  incoming_ = {incoming};
  outgoing_ = {outgoing};
}

Task<> Wire::send(std::string_view payload) {
  if (payload.size() > largest_frame) throw Error("a frame is too large");
  std::string frame(length_size, '\0');
  frame.reserve(2 * length_size + payload.size() + check_size);
  append_body(frame, payload);
  const std::size_t size = frame.size() - length_size;
  frame.replace(0, length_size, encode(static_cast<std::uint32_t>(size)));
  if (outgoing_) {
    std::string nonce = nonce_of(outgoing_->frames++);
    frame.resize(frame.size() + check_size);
    crypto_aead_chacha20poly1305_ietf_encrypt(raw(frame, length_size), nullptr, raw(frame, length_size), size, nullptr,
                                              0, nullptr, raw(nonce, 0), outgoing_->key.data());
  } else {
    frame += Checksum::of(std::string_view(frame).substr(length_size));
  }
  co_await stream_.write(frame);
}

Task<std::string> Wire::receive() {
  const std::size_t size = Reader(co_await read_bytes(length_size)).next<std::uint32_t>();
  if (size > length_size + largest_frame) throw Error("a frame is too large");
  std::string body = co_await read_bytes(size + check_size);
  if (incoming_) {
    std::string nonce = nonce_of(incoming_->frames++);
    if (crypto_aead_chacha20poly1305_ietf_decrypt(raw(body, 0), nullptr, nullptr, raw(body, 0), body.size(), nullptr, 0,
                                                  raw(nonce, 0), incoming_->key.data()) != 0) {
      throw Error("a frame is forged or damaged");
    }
  } else if (!body.ends_with(Checksum::of(std::string_view(body).substr(0, size)))) {
    throw Error("a frame was damaged on its way: its checksum differs");
  }
  body.resize(size);
  co_return payload_of(std::move(body));
}

Task<std::string> Wire::read_bytes(std::size_t size) {
  std::string bytes;
  bytes.reserve(size);
  while (bytes.size() < size) {
    if (unread_.empty()) {
      unread_ = co_await stream_.read();
      if (unread_.empty()) throw Error("the connection was closed");
      heard_ += unread_.size();
    }
    const std::string_view taken = unread_.substr(0, size - bytes.size());
    bytes += taken;
    unread_.remove_prefix(taken.size());
  }
  co_return bytes;
}

Task<std::string> Wire::read_line() {
  std::string line;
  while (!line.ends_with('\n') && line.size() < 200) line += co_await read_bytes(1);
  line.pop_back();
  co_return line;
}

}  // namespace muster::agent
