// The names, paths and labels that other parts of GraphScope depend on.
#pragma once

#include "recipes/graphscope/settings.hpp"

namespace muster::graphscope {

/// Where GraphScope's programs are. Paths hold in the pods too.
struct Installation {
  std::string home;
  /// Of the Open MPI that it bundles; empty for the one on the PATH.
  std::string mpi_prefix;
  std::string python = "python3";
  /// On the coordinator's machine; empty if there is none.
  std::string zetcd;
  std::string workspace_root = "/tmp/gs";
  std::string cluster_domain = "cluster.local";
  /// For Gremlin's executors. The coordinator counts on the same number.
  int threads_per_worker = 2;
};

struct Stack {
  Settings settings;
  Installation installation;

  [[nodiscard]] std::string session() const { return "gs-" + settings.id; }
  [[nodiscard]] std::string workspace() const { return installation.workspace_root + "/" + settings.id; }
  [[nodiscard]] std::string vineyard_socket() const;
  [[nodiscard]] std::string vineyard_service() const;
  /// The role whose port `vineyard` answers; empty if vineyard is not muster's.
  [[nodiscard]] std::string vineyard_role() const;
  [[nodiscard]] std::string engine_prefix() const { return "gs-engine-" + settings.id; }

  /// With GraphScope's labels and annotations. `type` is the configured one unless given.
  [[nodiscard]] Exposure service(std::string name, const std::string& component, std::vector<std::string> ports,
                                 const std::string& type = "") const;
  [[nodiscard]] Labels labels(const std::string& component) const;
  [[nodiscard]] std::map<std::string, Value> environment() const;
};

/// One of the holder's own ports, or its replica's number.
inline Value own_port(std::string name) { return Reference{.kind = Reference::Kind::port, .name = std::move(name)}; }
inline Value own_index() { return Reference{Reference::Kind::index}; }

/// Runs `words` with GraphScope's programs and libraries on the search paths that the image has.
std::vector<Value> with_search_paths(const std::vector<Value>& words);

}  // namespace muster::graphscope
