#include "agent/protocol/link.hpp"

// A frame holds how many packets its sender has received, whether it wants an answer, and any number of packets.

namespace muster::agent {
namespace {

constexpr std::size_t largest_piece = 128 << 10;
constexpr std::size_t most_channels = 20000;
/// Less than this is confirmed with the next frame that has to be sent anyway.
constexpr std::size_t worth_confirming = 64 << 10;

/// Even an empty message takes room.
std::int64_t cost_of(const std::string& body) { return static_cast<std::int64_t>(body.size()) + 64; }

void require(bool holds) {
  if (!holds) throw Error("the other side has broken the protocol");
}

}  // namespace

Channel::Channel(Link& link, std::uint32_t number, std::uint32_t window)
    : link_(link), number_(number), window_(window), credit_(window) {
  link_.channels_[number] = this;
}

Channel::~Channel() {
  link_.channels_.erase(number_);
  if (!closed_) link_.post({.type = Link::Type::close, .channel = number_});
}

bool Channel::is_closed() const noexcept { return closed_ || link_.ended_; }

void Channel::throw_closed() const {
  if (link_.ended_) std::rethrow_exception(link_.ended_);
  throw Error("the other side has closed the channel");
}

Task<> Channel::send(Kind kind, std::string body) {
  if (body.size() > largest_message) throw Error("a message is over the limit of 256 MiB");
  co_await changed_.until([this] { return credit_ > 0 || is_closed(); });
  if (is_closed()) throw_closed();
  credit_ -= cost_of(body);
  std::string_view rest = body;
  for (; rest.size() > largest_piece; rest.remove_prefix(largest_piece))
    link_.post({.type = Link::Type::piece, .channel = number_, .bytes = rest.substr(0, largest_piece)});
  link_.post({.type = Link::Type::last_piece, .kind = kind, .channel = number_, .bytes = rest});
}

Task<Message> Channel::receive() {
  co_await changed_.until([this] { return !inbox_.empty() || is_closed(); });
  if (inbox_.empty()) throw_closed();
  Message message = std::move(inbox_.front());
  inbox_.pop_front();
  taken_ += cost_of(message.body);
  if (taken_ >= window_ / 4) {
    link_.post({.type = Link::Type::credit, .channel = number_, .number = static_cast<std::uint32_t>(taken_)});
    owed_ -= std::exchange(taken_, 0);
  }
  co_return message;
}

Task<std::string> Channel::expect(Kind kind) {
  Message message = co_await receive();
  if (message.kind == Kind::failed) throw Error(message.body);
  require(message.kind == kind);
  co_return std::move(message.body);
}

void Channel::urge(Urge urge) {
  link_.post({.type = Link::Type::urge, .channel = number_, .number = static_cast<std::uint32_t>(urge)});
}

Task<> Channel::until_urged(Urge urge) {
  return changed_.until([this, urge] { return urged_ >= urge; });
}

void Channel::note(std::string_view bytes) {
  link_.post({.type = Link::Type::note, .channel = number_, .bytes = bytes});
}

Task<std::string> Channel::next_note() {
  co_await changed_.until([this] { return !note_.empty(); });
  co_return std::exchange(note_, {});
}

Task<> Channel::until_closed() {
  return changed_.until([this] { return is_closed(); });
}

std::unique_ptr<Channel> Link::open(std::uint32_t window) {
  post({.type = Type::open, .channel = ++last_channel_, .number = window});
  return std::unique_ptr<Channel>(new Channel(*this, last_channel_, window));
}

Task<std::unique_ptr<Channel>> Link::accept() {
  co_await arrived_.until([this] { return !arrivals_.empty() || ended_; });
  if (ended_) co_return nullptr;
  std::unique_ptr<Channel> channel = std::move(arrivals_.front());
  arrivals_.pop_front();
  co_return channel;
}

void Link::post(const Packet& packet) {
  if (ended_) return;
  kept_.push_back(encode(packet));
  changed_.notify();
}

void Link::ping() {
  frame_due_ = wants_answer_ = true;
  changed_.notify();
}

void Link::end(std::exception_ptr why) {
  if (ended_) return;
  ended_ = std::move(why);
  for (const auto& entry : channels_) entry.second->changed_.notify();
  arrived_.notify();
}

void Link::confirm(std::uint64_t received) {
  require(received >= confirmed_ && received - confirmed_ <= sent_);
  for (; confirmed_ < received; ++confirmed_, --sent_) kept_.pop_front();
}

void Link::take(const Packet& packet) {
  require(packet.type <= Type::note);
  if (packet.type == Type::open) {
    require(side_ == Side::agent && packet.channel > last_channel_ && channels_.size() < most_channels &&
            packet.number > 0 && packet.number <= large_window);
    last_channel_ = packet.channel;
    arrivals_.push_back(std::unique_ptr<Channel>(new Channel(*this, packet.channel, packet.number)));
    return arrived_.notify();
  }
  const auto found = channels_.find(packet.channel);
  if (found == channels_.end()) return;  // This side has closed it meanwhile.
  Channel& channel = *found->second;
  if (packet.type == Type::credit) {
    channel.credit_ = std::min(channel.window_, channel.credit_ + packet.number);
  } else if (packet.type == Type::urge) {
    channel.urged_ = std::max(channel.urged_, static_cast<Urge>(packet.number));
  } else if (packet.type == Type::note) {
    channel.note_ = packet.bytes;
  } else if (packet.type == Type::close) {
    channel.closed_ = true;
  } else {
    require(channel.owed_ < channel.window_ && channel.partial_.size() + packet.bytes.size() <= largest_message);
    channel.partial_ += packet.bytes;
    if (packet.type == Type::piece) return;
    channel.owed_ += cost_of(channel.partial_);
    channel.inbox_.push_back({packet.kind, std::exchange(channel.partial_, {})});
  }
  channel.changed_.notify();
}

Task<> Link::read(Wire& wire) {
  while (true) {
    const std::string frame = co_await wire.receive();
    last_heard_ = now();
    Reader reader(frame);
    confirm(reader.next<std::uint64_t>());
    const bool wants_answer = reader.next<bool>();
    if (!reader.at_end()) unconfirmed_bytes_ += frame.size();
    for (; !reader.at_end(); ++received_) take(reader.next<Packet>());
    if (wants_answer || unconfirmed_bytes_ >= worth_confirming) {
      frame_due_ = true;
      changed_.notify();
    }
  }
}

Task<> Link::write(Wire& wire) {
  try {
    while (true) {
      co_await changed_.until([this] { return frame_due_ || sent_ < kept_.size(); });
      std::string frame = encode(received_);
      put(frame, std::exchange(wants_answer_, false));
      frame_due_ = false;
      unconfirmed_bytes_ = 0;
      while (sent_ < kept_.size() && frame.size() < largest_piece) frame += kept_[sent_++];
      co_await wire.send(frame);
    }
  } catch (const Error&) {
    co_return;  // The reader fails too, once it has had all that did arrive.
  }
}

Task<> Link::carry(Wire& wire, std::uint64_t received) {
  last_heard_ = now();
  confirm(received);
  sent_ = 0;
  co_await alongside(read(wire), write(wire));
}

Task<std::string_view> ChannelStream::read() {
  last_.clear();
  while (last_.empty() && !ended_) {
    Message message = co_await channel_->receive();
    ended_ = message.kind != Kind::bytes;
    if (!ended_) last_ = std::move(message.body);
  }
  co_return last_;
}

}  // namespace muster::agent
