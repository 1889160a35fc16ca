#pragma once

// Moves the content of files over a channel, with the disk's work on a helper thread.

#include "agent/files/draft.hpp"
#include "agent/protocol/link.hpp"
#include "runtime/worker.hpp"

namespace muster::agent {

/// Sends `bytes`, and then `end`. It adds their number to `sent` as it goes.
Task<> send_content(Channel& channel, std::shared_ptr<ContentReader> reader, std::uint64_t* sent = nullptr);

/// A `Draft` for the loop.
class Arrival {
 public:
  Task<> begin(std::string target, std::vector<Entry> entries, bool follows_links);
  [[nodiscard]] const Draft& draft() const { return **draft_; }

  /// Takes `first` and the messages after it, up to `end`. It throws `Error` if none comes for `patience`.
  Task<> receive(Channel& channel, Message first, Duration patience = Duration::max());
  Task<> rewind();
  /// It is shielded, so that a signal cannot leave half of the files in place.
  Task<> commit();
  /// Removes what was not committed. Await it at the end, in any case.
  Task<> clean_up();

 private:
  Worker disk_;
  std::shared_ptr<std::optional<Draft>> draft_ = std::make_shared<std::optional<Draft>>();
};

}  // namespace muster::agent
