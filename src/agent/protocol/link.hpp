#pragma once

#include <deque>
#include <exception>
#include <list>
#include <map>
#include <memory>

#include "agent/protocol/messages.hpp"
#include "agent/protocol/wire.hpp"

namespace muster::agent {

/// How much one side may send on a channel before the other has taken it. It bounds the memory of both.
constexpr std::uint32_t small_window = 256 << 10;
constexpr std::uint32_t large_window = 4 << 20;
/// A listing of some million files fits.
constexpr std::size_t largest_message = std::size_t{256} << 20;

struct Message {
  Kind kind{};
  std::string body;
};

/// Asks for the end of what a channel runs. It overtakes the messages that wait to be taken.
enum class Urge : std::uint8_t { none, stop, kill };

class Link;

/// One conversation on a link, which must outlive it. Destroying it closes it. Its waits can be cancelled at no loss,
/// and throw `Error` once the other side has closed it or the link has ended.
class Channel {
 public:
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Waits while the other side is a whole window behind.
  Task<> send(Kind kind, std::string body = "");
  /// Messages that had arrived before a close are still given.
  Task<Message> receive();
  /// Receives the body of a message that must be of this kind. For `Kind::failed` it throws that sentence.
  Task<std::string> expect(Kind kind);

  void urge(Urge urge);
  Task<> until_urged(Urge urge);
  /// A note overtakes the messages too, and replaces an earlier one that has not been taken.
  void note(std::string_view bytes);
  Task<std::string> next_note();
  /// Returns once the other side has closed it or the link has ended.
  Task<> until_closed();
  /// Whether the other side has closed it, as opposed to having gone with the link.
  [[nodiscard]] bool was_closed() const noexcept { return closed_; }

 private:
  friend class Link;
  Channel(Link& link, std::uint32_t number, std::uint32_t window);
  [[nodiscard]] bool is_closed() const noexcept;
  [[noreturn]] void throw_closed() const;

  Link& link_;
  std::uint32_t number_;
  std::int64_t window_;
  std::int64_t credit_;
  /// It is a list because an empty deque takes over 500 bytes, and a coordinator has thousands of channels.
  std::list<Message> inbox_;
  std::string partial_;
  /// The cost of the messages for which the other side has had no credit yet, and the part of it that was taken.
  std::int64_t owed_ = 0;
  std::int64_t taken_ = 0;
  Urge urged_ = Urge::none;
  std::string note_;
  bool closed_ = false;
  Notifier changed_;
};

/// Any number of channels between a client and an agent, over one connection after another. Each side numbers its
/// packets and keeps them until the other has confirmed them, so that every message arrives exactly once, in order.
class Link {
 public:
  enum class Side : std::uint8_t { client, agent };

  explicit Link(Side side) : side_(side) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { arrivals_.clear(); }

  /// For the client. It works with or without a connection.
  std::unique_ptr<Channel> open(std::uint32_t window);
  /// For the agent. It gives null once the link has ended.
  Task<std::unique_ptr<Channel>> accept();

  /// Moves packets until the connection fails, which throws `Error`. The other side has had `received` packets before.
  /// After a failure or a cancellation, the link can go on over another wire.
  Task<> carry(Wire& wire, std::uint64_t received);
  /// Has a frame sent, which the other side answers.
  void ping();
  /// From now on the channels throw `why`.
  void end(std::exception_ptr why);

  [[nodiscard]] std::uint64_t received() const noexcept { return received_; }
  [[nodiscard]] TimePoint last_heard() const noexcept { return last_heard_; }

 private:
  friend class Channel;
  enum class Type : std::uint8_t { open, piece, last_piece, credit, urge, close, note };
  struct Packet {
    Type type{};
    Kind kind{};
    std::uint32_t channel = 0;
    std::uint32_t number = 0;
    std::string_view bytes;
  };

  void post(const Packet& packet);
  void confirm(std::uint64_t received);
  void take(const Packet& packet);
  Task<> read(Wire& wire);
  Task<> write(Wire& wire);

  Side side_;
  std::map<std::uint32_t, Channel*> channels_;
  std::uint32_t last_channel_ = 0;
  std::exception_ptr ended_;
  TimePoint last_heard_ = now();

  /// The packets after the first `confirmed_`. The first `sent_` of them have gone out on this connection.
  std::deque<std::string> kept_;
  std::uint64_t confirmed_ = 0;
  std::size_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::size_t unconfirmed_bytes_ = 0;
  bool frame_due_ = false;
  bool wants_answer_ = false;
  Notifier changed_;
  std::list<std::unique_ptr<Channel>> arrivals_;
  Notifier arrived_;
};

/// A channel's `bytes` as a stream.
class ChannelStream : public ByteStream {
 public:
  explicit ChannelStream(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}

  Task<std::string_view> read() override;
  Task<> write(std::string_view bytes) override { return channel_->send(Kind::bytes, std::string(bytes)); }

 private:
  std::unique_ptr<Channel> channel_;
  std::string last_;
  bool ended_ = false;
};

}  // namespace muster::agent
