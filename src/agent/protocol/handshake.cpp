#include "agent/protocol/handshake.hpp"

#include <lz4.h>
#include <sodium.h>

#include "agent/protocol/codec.hpp"

// The caller sends `greeting`, a hash that names its public key, and a fresh public key. The agent answers with a fresh
// key of its own. Each side then does libsodium's key exchange twice: between the two fresh keys, which keeps old
// traffic secret, and between the agent's fresh key and the caller's lasting one, which tells who the caller is. The
// lasting public key never crosses the network, so an agent proves by knowing it that it was given it.

namespace muster::agent {
namespace {
using Key = Wire::Key;

constexpr std::string_view greeting = "muster-agent/1\n";
constexpr std::size_t key_size = std::tuple_size_v<Key>;

void start_sodium() {
  if (sodium_init() < 0) throw Error("cannot start libsodium");
}

std::string_view view_of(const Key& key) { return {reinterpret_cast<const char*>(key.data()), key.size()}; }

Key key_from_bytes(std::string_view bytes) {
  Key key{};
  bytes.copy(reinterpret_cast<char*>(key.data()), key.size());
  return key;
}

std::string hex_of(const Key& key) {
  std::string text(2 * key.size(), '\0');
  sodium_bin2hex(text.data(), text.size() + 1, key.data(), key.size());
  return text;
}

Key key_from_hex(const std::string& text) {
  Key key{};
  std::size_t size = 0;
  if (sodium_hex2bin(key.data(), key.size(), text.data(), text.size(), nullptr, &size, nullptr) != 0 ||
      size != key.size()) {
    throw Error("a key is malformed");
  }
  return key;
}

Key hash_of(std::initializer_list<std::string_view> parts) {
  std::string all;
  for (const std::string_view part : parts) all += part;
  Key hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const unsigned char*>(all.data()), all.size(), nullptr,
                     0);
  return hash;
}

Key random_key() {
  start_sodium();
  Key key{};
  randombytes_buf(key.data(), key.size());
  return key;
}

struct Pair {
  explicit Pair(const Key& secret_key) : secret(secret_key) {
    start_sodium();
    crypto_scalarmult_base(open.data(), secret.data());
  }
  Key secret;
  Key open{};
};

struct Shared {
  Key incoming{};
  Key outgoing{};
};

Shared exchange(decltype(crypto_kx_client_session_keys)* side, const Pair& own, const Key& other) {
  Shared shared;
  if (side(shared.incoming.data(), shared.outgoing.data(), own.open.data(), own.secret.data(), other.data()) != 0)
    throw Error("a key is malformed");
  return shared;
}

void seal(Wire& wire, const Shared& fresh, const Shared& lasting, std::string_view identity) {
  wire.seal(hash_of({view_of(fresh.incoming), view_of(lasting.incoming), identity}),
            hash_of({view_of(fresh.outgoing), view_of(lasting.outgoing), identity}));
}

}  // namespace

std::string random_name(std::size_t size) { return hex_of(random_key()).substr(0, 2 * size); }

std::string new_secret_key() { return hex_of(random_key()); }

std::string public_key_of(const std::string& secret_key) { return hex_of(Pair(key_from_hex(secret_key)).open); }

Task<> introduce(Wire& wire, std::string secret_key, std::string identity) {
  const Pair lasting(key_from_hex(secret_key));
  const Pair fresh(random_key());
  std::string opening(greeting);
  opening.append(view_of(hash_of({view_of(lasting.open), view_of(fresh.open)}))).append(view_of(fresh.open));
  co_await wire.write_bytes(opening);
  const Key theirs = key_from_bytes(co_await wire.read_bytes(key_size));
  seal(wire, exchange(crypto_kx_client_session_keys, fresh, theirs),
       exchange(crypto_kx_client_session_keys, lasting, theirs), identity);
}

Task<std::string> admit(Wire& wire, std::function<std::map<std::string, std::string>()> identities) {
  if (co_await wire.read_bytes(greeting.size()) != greeting) throw Error("the caller is not muster");
  const Key name = key_from_bytes(co_await wire.read_bytes(key_size));
  const Key theirs = key_from_bytes(co_await wire.read_bytes(key_size));
  const Pair fresh(random_key());
  for (const auto& [known, identity] : identities()) {
    const Key lasting = key_from_hex(known);
    if (sodium_memcmp(hash_of({view_of(lasting), view_of(theirs)}).data(), name.data(), key_size) != 0) continue;
    co_await wire.write_bytes(view_of(fresh.open));
    seal(wire, exchange(crypto_kx_server_session_keys, fresh, theirs),
         exchange(crypto_kx_server_session_keys, fresh, lasting), identity);
    co_return known;
  }
  throw Error("the caller's key is unknown");
}

/// The result is a nonce, and then libsodium's secret box around the text's size and its LZ4 form.
std::string lock(std::string_view text, const std::string& secret_key) {
  const int size = static_cast<int>(text.size());
  std::string plain = encode(static_cast<std::uint32_t>(size));
  const std::size_t start = plain.size();
  plain.resize(start + LZ4_compressBound(size));
  plain.resize(
      start + LZ4_compress_default(text.data(), &plain[start], static_cast<int>(text.size()), LZ4_compressBound(size)));
  std::string bytes(view_of(random_key()).substr(0, crypto_secretbox_NONCEBYTES));
  bytes.resize(bytes.size() + crypto_secretbox_MACBYTES + plain.size());
  auto* nonce = reinterpret_cast<unsigned char*>(bytes.data());
  crypto_secretbox_easy(nonce + crypto_secretbox_NONCEBYTES, reinterpret_cast<const unsigned char*>(plain.data()),
                        plain.size(), nonce, key_from_hex(secret_key).data());
  return bytes;
}

std::string unlock(std::string_view bytes, const std::string& secret_key) {
  start_sodium();
  constexpr std::size_t extra = crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES;
  std::string plain(bytes.size() - std::min(bytes.size(), extra), '\0');
  const auto* nonce = reinterpret_cast<const unsigned char*>(bytes.data());
  if (plain.empty() || crypto_secretbox_open_easy(
                           reinterpret_cast<unsigned char*>(plain.data()), nonce + crypto_secretbox_NONCEBYTES,
                           bytes.size() - crypto_secretbox_NONCEBYTES, nonce, key_from_hex(secret_key).data()) != 0)
    throw Error("it is damaged, or the key is another's");
  std::string text(std::min<std::uint32_t>(Reader(plain).next<std::uint32_t>(), LZ4_MAX_INPUT_SIZE), '\0');
  const int size = static_cast<int>(text.size());
  if (LZ4_decompress_safe(&plain[4], text.data(), static_cast<int>(plain.size() - 4), size) != size)
    throw Error("it is damaged");
  return text;
}

std::string digest_of(std::string_view bytes) {
  start_sodium();
  return hex_of(hash_of({bytes}));
}

}  // namespace muster::agent
