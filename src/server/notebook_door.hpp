#pragma once

// The way to a notebook on a cluster without an ingress. Each notebook has a host name of its own that leads to this
// server, so its pages share an origin neither with the server's page nor with another notebook. That name is made from
// the notebook's token, so only those who were given it get through, and no copy of the server has to remember it.

#include "http/server.hpp"
#include "server/cluster.hpp"

namespace muster::server {

/// The notebook's address without a scheme, for a browser that reaches the server at `server`. It is empty if no such
/// name would lead that browser here.
std::string door_of(const Cluster& cluster, const http::Url& server, const JobStatus& notebook,
                    const std::string& token);

/// For `http::ServerOptions::divert`. It passes one request on, or a WebSocket.
Task<bool> pass_to_notebook(Cluster& cluster, const std::vector<User>& users, http::MessageReader& request,
                            ByteStream& connection);

}  // namespace muster::server
