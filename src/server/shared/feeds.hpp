#pragma once

#include <exception>
#include <map>
#include <string>

#include "muster/runtime.hpp"

namespace muster::server {

/// A stream from the cluster that any number of clients read.
class Feed {
 public:
  /// It goes on for `linger` after its last reader has left, since a page comes back after a reload.
  explicit Feed(Duration linger) : linger_(linger) {}
  virtual ~Feed() = default;

  /// Waits until `condition` holds, or the feed has ended. Throws what has made it fail, unless `condition` holds.
  Task<> until(std::function<bool()> condition);
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }

 protected:
  /// It runs once, and is cancelled when nobody wants the feed any more.
  virtual Task<> produce() = 0;

  Notifier changed_;

 private:
  friend class Feeds;
  Duration linger_;
  int readers_ = 0;
  TimePoint last_left_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
};

/// The feeds that are in use. Whoever joins one has checked that the client may read it.
class Feeds {
 public:
  /// Owns their tasks, until cancelled. It must have begun before the first `join`.
  Task<> run();

  /// Gives the feed with that key, which is made of `arguments` if there is none. The pointer counts as a reader.
  template <class T, class... Arguments>
  std::shared_ptr<T> join(const std::string& key, Arguments&&... arguments) {
    if (!feeds_.contains(key)) start(key, std::make_shared<T>(std::forward<Arguments>(arguments)...));
    return std::static_pointer_cast<T>(reader_of(feeds_.at(key)));
  }
  /// The next `join` starts it anew, if it has ended. Its present readers keep it.
  void forget_if_ended(const std::string& key);

 private:
  void start(const std::string& key, std::shared_ptr<Feed> feed);
  Task<> keep(std::string key, std::shared_ptr<Feed> feed);
  static std::shared_ptr<Feed> reader_of(const std::shared_ptr<Feed>& feed);

  Scope* scope_ = nullptr;
  std::map<std::string, std::shared_ptr<Feed>> feeds_;
};

}  // namespace muster::server
