#pragma once

// Seals a wire that crosses the pod network. The caller has a secret key, and the agent has been given its public half.
// Only that half stands in a pod's spec, so the right to read pods gives no way in.

#include <functional>
#include <map>
#include <string>

#include "agent/protocol/wire.hpp"

namespace muster::agent {

/// `size` random bytes, as hexadecimal digits.
std::string random_name(std::size_t size);

/// Keys are hexadecimal text.
std::string new_secret_key();
std::string public_key_of(const std::string& secret_key);

/// The caller's side. With a wrong key or `identity`, the agent closes the connection now or at the first frame.
Task<> introduce(Wire& wire, std::string secret_key, std::string identity);
/// The agent's side. `identities` gives the public keys that it knows, each with the identity that its caller must
/// name. It gives the key that the caller has named, or throws `Error`. That the caller also has the secret half is
/// proved by its first frame.
Task<std::string> admit(Wire& wire, std::function<std::map<std::string, std::string>()> identities);

/// Compresses and encrypts a text, so that it can be stored where others may read.
std::string lock(std::string_view text, const std::string& secret_key);
/// Throws `Error` if the key is another, or the bytes have been changed.
std::string unlock(std::string_view bytes, const std::string& secret_key);

/// A checksum that nobody can forge, as hexadecimal digits.
std::string digest_of(std::string_view bytes);

}  // namespace muster::agent
