#pragma once

// The requests that read and write files.

#include "agent/protocol/link.hpp"

namespace muster::agent {

Task<> serve_find(Channel& channel, Search search);
Task<> serve_get(Channel& channel, Get get);
Task<> serve_put(Channel& channel, Put put);
/// Serves another agent, which has come with the key of the offer for `root`.
Task<> serve_taker(Wire& wire, std::string root);

}  // namespace muster::agent
