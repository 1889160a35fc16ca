#include "agent/child/backlog.hpp"

namespace muster::agent {
namespace {

constexpr std::size_t message_size = 64 << 10;

}  // namespace

void Backlog::add(std::string_view message) {
  for (Reader reader(message); !reader.at_end();) {
    const auto piece = reader.next<Piece>();
    (piece.stream == Stream::err ? err_ : out_).push_back({added_++, piece.end, encode(piece)});
    sent_.of(piece.stream) = piece.end;
  }
}

void Backlog::confirm(Offsets offsets) {
  confirmed_ = {std::max(confirmed_.out, offsets.out), std::max(confirmed_.err, offsets.err)};
  while (!out_.empty() && out_.front().end <= confirmed_.out) out_.pop_front();
  while (!err_.empty() && err_.front().end <= confirmed_.err) err_.pop_front();
}

std::vector<std::string> Backlog::messages() const {
  std::vector<std::string> all;
  for (auto out = out_.begin(), err = err_.begin(); out != out_.end() || err != err_.end();) {
    const bool out_is_next = err == err_.end() || (out != out_.end() && out->number < err->number);
    if (all.empty() || all.back().size() >= message_size) all.emplace_back();
    all.back() += (out_is_next ? out++ : err++)->encoded;
  }
  return all;
}

}  // namespace muster::agent
