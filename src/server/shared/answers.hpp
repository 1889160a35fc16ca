#pragma once

#include <exception>
#include <map>
#include <string>

#include "runtime/semaphore.hpp"

namespace muster::server {

/// Lets clients that ask the same thing share one answer, so that the cluster has each question only once at a time.
/// Whoever calls it has checked that the client may have the answer.
template <class T>
class Answers {
 public:
  /// Gives the result or the `Error` of a `read` that began after `not_before`: its own, or that of another caller.
  /// If a caller is cancelled while it reads, the next one reads instead.
  Task<std::shared_ptr<const T>> get(std::string key, TimePoint not_before, std::function<Task<T>()> read) {
    std::erase_if(entries_, [](const auto& each) {
      return each.second.use_count() == 1 && each.second->began + longest_kept < now();
    });
    const std::shared_ptr<Entry> entry = entries_.try_emplace(key, std::make_shared<Entry>()).first->second;
    const Semaphore::Permit turn = co_await entry->turn.acquire();
    if (const TimePoint began = now(); entry->began <= not_before) {
      try {
        entry->answer = std::make_shared<const T>(co_await read());
        entry->failure = nullptr;
      } catch (const Error&) {
        entry->failure = std::current_exception();
      }
      entry->began = began;
    }
    if (entry->failure) std::rethrow_exception(entry->failure);
    co_return entry->answer;
  }

 private:
  static constexpr Duration longest_kept = std::chrono::seconds(10);

  struct Entry {
    Semaphore turn{1};
    TimePoint began = TimePoint::min();
    std::shared_ptr<const T> answer;
    std::exception_ptr failure;
  };
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace muster::server
