#include "agent/files/content.hpp"

namespace muster::agent {

Task<> send_content(Channel& channel, std::shared_ptr<ContentReader> reader, std::uint64_t* sent) {
  Worker disk;
  while (true) {
    std::string message = co_await disk.run([reader] { return reader->next(); });
    if (message.empty()) break;
    if (sent != nullptr) *sent += message.size();
    co_await channel.send(Kind::bytes, std::move(message));
  }
  co_await channel.send(Kind::end);
}

Task<> Arrival::begin(std::string target, std::vector<Entry> entries, bool follows_links) {
  return disk_.run([draft = draft_, target = std::move(target), entries = std::move(entries), follows_links]() mutable {
    draft->emplace(target, std::move(entries), follows_links);
  });
}

Task<> Arrival::receive(Channel& channel, Message first, Duration patience) {
  for (std::optional<Message> message = std::move(first); message;
       message = co_await with_timeout(patience, channel.receive())) {
    if (message->kind == Kind::end) co_return;
    if (message->kind != Kind::bytes) throw Error(message->body);
    co_await disk_.run(
        [draft = draft_, bytes = std::make_shared<std::string>(std::move(message->body))] { (*draft)->write(*bytes); });
  }
  throw Error("the files have stopped coming");
}

Task<> Arrival::rewind() {
  return disk_.run([draft = draft_] { (*draft)->rewind(); });
}

Task<> Arrival::commit() {
  return shield(disk_.run([draft = draft_] { (*draft)->commit(); }));
}

Task<> Arrival::clean_up() {
  return disk_.run([draft = draft_] { draft->reset(); });
}

}  // namespace muster::agent
