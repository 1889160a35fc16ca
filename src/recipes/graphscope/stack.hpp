// The names, paths and labels that other parts of GraphScope depend on.
#pragma once

#include "recipes/graphscope/settings.hpp"

namespace muster::graphscope {

/// Where GraphScope's programs are. The same paths are used in the pods.
struct Installation {
  std::string home;
  /// The prefix of the Open MPI that comes with GraphScope. If empty, the Open MPI on the PATH is used.
  std::string mpi_prefix;
  std::string python = "python3";
  /// The path of zetcd on the coordinator's machine, or empty if there is none.
  std::string zetcd;
  std::string workspace_root = "/tmp/gs";
  std::string cluster_domain = "cluster.local";
  /// The number of threads in each Gremlin executor. GraphScope's coordinator assumes the same number.
  int threads_per_worker = 2;
};

struct Stack {
  Settings settings;
  Installation installation;

  [[nodiscard]] std::string session() const { return "gs-" + settings.id; }
  [[nodiscard]] std::string workspace() const { return installation.workspace_root + "/" + settings.id; }
  [[nodiscard]] std::string vineyard_socket() const;
  [[nodiscard]] std::string vineyard_service() const;
  /// The role that serves vineyard on its port `vineyard`, or empty if muster does not run vineyard.
  [[nodiscard]] std::string vineyard_role() const;
  [[nodiscard]] std::string engine_prefix() const { return "gs-engine-" + settings.id; }

  /// A Service with GraphScope's labels and annotations. If `type` is empty, the configured type is used.
  [[nodiscard]] Exposure service(std::string name, const std::string& component, std::vector<std::string> ports,
                                 const std::string& type = "") const;
  [[nodiscard]] Labels labels(const std::string& component) const;
  [[nodiscard]] std::map<std::string, Value> environment() const;
};

/// References to a port of the role or task that holds the value, and to the index of its replica.
inline Value own_port(std::string name) { return Reference{.kind = Reference::Kind::port, .name = std::move(name)}; }
inline Value own_index() { return Reference{Reference::Kind::index}; }

/// Wraps the command `words`, so that GraphScope's programs and libraries are added to the image's search paths.
std::vector<Value> with_search_paths(const std::vector<Value>& words);

}  // namespace muster::graphscope
