#include "agent/protocol/checksum.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace muster::agent {
namespace {

std::string bytes_of(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  return {reinterpret_cast<const char*>(canonical.digest), Checksum::size};
}

}  // namespace

struct Checksum::State {
  XXH3_state_t hash;
};

std::string Checksum::of(std::string_view bytes) { return bytes_of(XXH3_128bits(bytes.data(), bytes.size())); }

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->hash); }
Checksum::~Checksum() = default;

void Checksum::add(std::string_view bytes) { XXH3_128bits_update(&state_->hash, bytes.data(), bytes.size()); }

std::string Checksum::finish() {
  std::string sum = bytes_of(XXH3_128bits_digest(&state_->hash));
  XXH3_128bits_reset(&state_->hash);
  return sum;
}

}  // namespace muster::agent
