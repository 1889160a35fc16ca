#pragma once

#include "runtime/semaphore.hpp"
#include "session/files/courier.hpp"

namespace muster {

/// muster's own folder in a workspace that `muster run` uses.
constexpr const char* own_folder = ".muster";

/// What turns one list of files into another. Paths are below the workspace.
struct Changes {
  /// The numbers of the new entries that have to be sent, with the folders that lead to them.
  std::vector<std::size_t> sent;
  /// As in `agent::Put`.
  std::vector<std::string> removed;
  bool are_paths_the_same = true;
};
/// In both lists each folder comes before what it holds.
Changes changes_between(const std::vector<agent::Entry>& before, const std::vector<agent::Entry>& after);

/// Brings warm workspaces up to one package. It sends only what has changed, removes what has been deleted, and leaves
/// alone what a program has written. A workspace names the version that it holds, and this machine keeps the lists of
/// the latest versions. docs/state.md has the files.
class Mirror {
 public:
  /// `place` is below the workspace. An `exact` one also undoes all that programs have done there.
  Mirror(Package package, std::string place, std::string cache, bool exact);

  /// Failures throw `Error`.
  Task<> send(Courier& courier, std::shared_ptr<AgentClient> agent, std::string workspace, Tally* tally);
  [[nodiscard]] const Package& package() const noexcept { return package_; }

 private:
  struct Update {
    Package package;
    std::vector<std::string> removed;
  };
  struct Source;

  Task<std::vector<agent::Entry>> paths_in(AgentClient& agent, std::string workspace);

  Package package_;
  std::shared_ptr<const Source> source_;
  bool is_exact_;
  /// By the version that they start from.
  std::map<std::string, Update> updates_;
  Semaphore preparing_{1};
};

}  // namespace muster
