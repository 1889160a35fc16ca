#pragma once

// Copies files out of a replica, with their patterns and links. Failures throw `Error`.

#include <functional>
#include <string>
#include <vector>

#include "process/agent_client.hpp"
#include "session/files/earlier_results.hpp"

namespace muster {

using agent::Found;
using agent::Wanted;

/// Gives what there is for each of `wanted`, in the same order.
Task<std::vector<std::vector<Found>>> find_in(AgentClient& agent, std::vector<Wanted> wanted);

class Fetcher {
 public:
  /// A link is followed only if it leads into one of the real paths `bounds`. `notice` hears of each one that is not,
  /// and of each that leads nowhere. The agent must outlive this.
  Fetcher(AgentClient& agent, std::vector<std::string> bounds, std::function<void(const std::string&)> notice,
          MakeRoom make_room = {})
      : agent_(agent), bounds_(std::move(bounds)), notice_(std::move(notice)), make_room_(std::move(make_room)) {}

  /// Copies each file or folder to the path on this machine that is paired with it.
  Task<> fetch(std::vector<std::pair<Found, std::string>> all);
  /// As `Downloaded::age`, over all that the last `fetch` has copied.
  std::optional<Duration> age;

 private:
  /// `outer` has the folders whose links have led here.
  Task<> fetch_from(std::string folder, std::vector<std::string> names, std::string local,
                    std::vector<std::string> outer);
  [[nodiscard]] bool is_in_bounds(const std::string& real_path) const;

  AgentClient& agent_;
  std::vector<std::string> bounds_;
  std::function<void(const std::string&)> notice_;
  MakeRoom make_room_;
};

}  // namespace muster
