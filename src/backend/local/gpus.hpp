#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "muster/task.hpp"

namespace muster {

constexpr const char* visible_gpus_variable = "CUDA_VISIBLE_DEVICES";

/// Gives a local session's replicas their GPUs. Sessions on one thread, such as a sweep's, know of each other's.
class Gpus {
 public:
  Gpus() = default;
  Gpus(const Gpus&) = delete;
  Gpus& operator=(const Gpus&) = delete;
  ~Gpus();

  /// Finds the devices that muster itself may see.
  Task<> look();
  /// The variable's value for a replica, which is the same each time. It gives nothing if there are no devices.
  std::optional<std::string> assign(const std::string& replica, std::size_t count);
  [[nodiscard]] std::size_t size() const noexcept { return devices_.size(); }
  /// Whether a replica has got fewer than it wants, or one that another has too.
  [[nodiscard]] bool are_shared() const noexcept { return are_shared_; }

 private:
  std::vector<std::string> devices_;
  std::map<std::string, std::vector<std::string>> assigned_;
  bool are_shared_ = false;
};

}  // namespace muster
