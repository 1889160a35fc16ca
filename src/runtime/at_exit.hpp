#pragma once

#include <utility>

namespace muster {

/// Calls a function when it goes out of scope, whether by a return, a failure or a cancellation. It must not throw.
template <class Function>
class AtExit {
 public:
  explicit AtExit(Function function) : function_(std::move(function)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { function_(); }

 private:
  Function function_;
};

}  // namespace muster
