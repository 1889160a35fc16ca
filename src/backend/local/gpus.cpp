#include "backend/local/gpus.hpp"

#include <cstdlib>

#include "process/local_launcher.hpp"

namespace muster {
namespace {

/// How many replicas have each device.
std::map<std::string, int>& users() {
  thread_local std::map<std::string, int> all;
  return all;
}

}  // namespace

Gpus::~Gpus() {
  for (const auto& [replica, devices] : assigned_) {
    for (const std::string& device : devices) --users()[device];
  }
}

Task<> Gpus::look() {
  std::string listed;
  if (const char* given = std::getenv(visible_gpus_variable)) {
    listed = given;
  } else {
    LocalLauncher here;
    const std::optional<Captured> said =
        co_await with_timeout(std::chrono::seconds(20),
                              capture(here, {.argv = {"nvidia-smi", "--query-gpu=index", "--format=csv,noheader"}}));
    if (said && said->exit.ok()) listed = replace_all(said->out, "\n", ",");
  }
  for (const std::string& word : split(listed, ',')) {
    // CUDA stops at the first word that is no device, which is how -1 hides them all.
    if (trim(word).empty() || trim(word).starts_with('-')) break;
    devices_.emplace_back(trim(word));
  }
}

std::optional<std::string> Gpus::assign(const std::string& replica, std::size_t count) {
  if (devices_.empty()) return std::nullopt;
  const auto [own, is_new] = assigned_.try_emplace(replica);
  std::vector<std::string>& devices = own->second;
  if (is_new) {
    std::multimap<int, std::string> by_use;
    for (const std::string& device : devices_) by_use.emplace(users()[device], device);
    are_shared_ = are_shared_ || count > devices_.size();
    for (const auto& [used, device] : by_use) {
      if (devices.size() == count) break;
      devices.push_back(device);
      are_shared_ = ++users()[device] > 1 || are_shared_;
    }
  }
  return join(devices, ",");
}

}  // namespace muster
