#include "agent/program/run.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

/// A program whose client has gone gets no longer than this to stop.
constexpr Duration orphan_grace = 2s;
/// After a small message, the next lines are left to gather, since each frame costs the API server alike.
constexpr std::size_t worthwhile_message = 16 << 10;
constexpr Duration gathering_time = 10ms;
constexpr std::size_t most_warnings = 4;

}  // namespace

void Run::start() {
  has_started_ = true;
  changed.notify();
}

Task<> Run::add(Stream stream, std::string_view bytes) {
  last_output_ = now();
  if (const std::uint64_t cap = spool_.cap_if_reached(); cap > 0 && !std::exchange(has_told_of_cap_, true))
    warn({Kind::slowed, encode(cap)});
  return spool_.add(stream, bytes);
}

void Run::warn(Message warning) {
  if (warnings_.size() == most_warnings) warnings_.pop_front();
  warnings_.push_back(std::move(warning));
  changed.notify();
}

void Run::end(Ending ending) {
  ending_ = ending;
  has_ended_ = true;
  spool_.finish();
  changed.notify();
}

void Run::interrupt(Urge urge) {
  interruption_ = std::max(interruption_, urge);
  changed.notify();
}

Task<> Run::until_urged(Urge urge) {
  const auto is_urged = [this, urge] { return std::max(urged_, interruption_) >= urge; };
  co_await changed.until([&] { return is_urged() || is_forgotten_; });
  if (urge == Urge::kill) co_await with_timeout(orphan_grace, changed.until(is_urged));
}

Task<> Run::until_interrupted() {
  return changed.until([this] { return is_interrupted(); });
}

Task<> Run::until_forgotten() {
  return changed.until([this] { return is_forgotten_; });
}

Task<> Run::send_all(Channel& channel) {
  if (!co_await run_until(changed.until([this] { return has_started_ || has_ended_; }), channel.until_closed()))
    co_return;
  if (has_started_) co_await channel.send(Kind::started, encode(Resumption{backlog_.confirmed(), silent_ms()}));
  for (std::string& again : backlog_.messages()) co_await channel.send(Kind::output, std::move(again));
  while (true) {
    if (!co_await run_until(spool_.until_filled(), channel.until_closed())) co_return;
    std::string batch = co_await spool_.take();
    if (batch.empty()) break;
    if (is_kept_) backlog_.add(batch);
    const bool is_small = batch.size() < worthwhile_message;
    co_await channel.send(Kind::output, std::move(batch));
    if (is_small) co_await with_timeout(gathering_time, changed.until([this] { return has_ended_; }));
  }
  co_await channel.send(Kind::ended, encode(ending_));
}

Task<> Run::send_warnings(Channel& channel) {
  try {
    while (true) {
      co_await changed.until([this] { return !warnings_.empty(); });
      const Message next = std::move(warnings_.front());
      warnings_.pop_front();
      co_await channel.send(next.kind, next.body);
    }
  } catch (const Error&) {
    co_return;  // To throw would cancel `send_all`, which may be holding a batch.
  }
}

Task<> Run::heed(Channel& channel) {
  return with_scope([this, &channel](Scope& scope) -> Task<> {
    scope.spawn(send_warnings(channel));
    scope.spawn([this, &channel]() -> Task<> {
      while (true) backlog_.confirm(decode<Offsets>(co_await channel.next_note()));
    });
    for (const Urge urge : {Urge::stop, Urge::kill}) {
      co_await channel.until_urged(urge);
      urged_ = std::max(urged_, urge);
      changed.notify();
    }
  });
}

Task<> Run::report_to(Channel& channel) {
  const Semaphore::Permit permit = co_await one_client_.acquire();
  is_reporting_ = true;
  try {
    co_await alongside(send_all(channel), heed(channel));
  } catch (const Error&) {
    is_reporting_ = false;  // The client has gone, and what that means is settled below.
  }
  is_reporting_ = false;
  changed.notify();
  // A coordinator closes the channel once it has saved the last lines. If its link ends instead, it has a successor.
  if (is_kept_) co_await channel.until_closed();
  if (is_kept_ && !channel.was_closed()) co_return;
  is_forgotten_ = true;
  spool_.abandon();
  changed.notify();
}

}  // namespace muster::agent
