#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "muster/task.hpp"

namespace muster {

/// A path on this machine that a copy is about to take.
struct Taken {
  std::string path;
  bool is_folder = false;
};
using MakeRoom = std::function<Task<>(std::vector<Taken>)>;

/// Keeps one run's results from overwriting another's. A file that is in the way moves to a folder of its own run,
/// beside the replicas' folders. What this run has collected before is replaced.
class EarlierResults {
 public:
  /// Without a state folder that can be written, a folder is named by the time of its files instead of by their run.
  EarlierResults(const std::string& state_folder, const std::string& session,
                 std::function<void(const std::string&)> notice);

  /// For copies into these folders of results, each of which has one folder for each replica. The result must not
  /// outlive this, and throws `Error` if a file cannot be moved.
  MakeRoom below(std::vector<std::string> folders);

 private:
  struct Mover;
  std::shared_ptr<Mover> mover_;
  std::function<void(const std::string&)> notice_;
};

}  // namespace muster
