#include "http/tls.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <vector>

#include "http/message.hpp"
#include "runtime/socket.hpp"

namespace muster::http {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string last_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason == nullptr ? "unknown error" : reason;
}

Owned<BIO> reader_of(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_vfree};
}

std::vector<Owned<X509>> read_certificates(const std::string& pem, const std::string& what) {
  std::vector<Owned<X509>> certificates;
  const Owned<BIO> source = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();
  if (certificates.empty()) throw Rejected(what + " holds no PEM certificate");
  return certificates;
}

void use_identity(SSL_CTX* context, const TlsOptions& options) {
  const std::string whose = options.as_server ? "the server" : "the client";
  const std::vector<Owned<X509>> chain = read_certificates(options.certificate, whose + " certificate");
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  const Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(reader_of(options.key).get(), nullptr, no_passphrase, nullptr),
                            EVP_PKEY_free);
  if (!key) throw Rejected(whose + " key is not an unencrypted PEM key: " + last_error());
  if (SSL_CTX_use_certificate(context, chain[0].get()) != 1 || SSL_CTX_use_PrivateKey(context, key.get()) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    throw Rejected(whose + " certificate and key cannot be used together: " + last_error());
  }
  for (std::size_t at = 1; at < chain.size(); ++at) SSL_CTX_add1_chain_cert(context, chain[at].get());
}

/// The slot in which a context keeps its newest TLS session. Resuming that session saves both sides the work of
/// checking certificates.
int session_slot() {
  const auto free = [](void*, void* session, CRYPTO_EX_DATA*, int, long, void*) {
    SSL_SESSION_free(static_cast<SSL_SESSION*>(session));
  };
  static const int slot = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr, free);
  return slot;
}

SSL_SESSION* kept_session(const SSL* ssl) {
  return static_cast<SSL_SESSION*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), session_slot()));
}

// Each connection gets a copy of the TLS session, because OpenSSL invalidates the session of a connection that ends
// without close_notify.
int keep_session(SSL* ssl, SSL_SESSION* session) {
  SSL_SESSION_free(kept_session(ssl));
  SSL_CTX_set_ex_data(SSL_get_SSL_CTX(ssl), session_slot(), SSL_SESSION_dup(session));
  return 0;
}

void offer_session(SSL* ssl) {
  if (const SSL_SESSION* kept = kept_session(ssl))
    SSL_set_session(ssl, Owned<SSL_SESSION>(SSL_SESSION_dup(kept), SSL_SESSION_free).get());
}

/// OpenSSL works on two memory buffers, so the stream below can be anything, another TLS stream included.
class TlsStream : public ByteStream {
 public:
  TlsStream(SSL_CTX* context, std::unique_ptr<ByteStream> lower)
      : lower_(std::move(lower)), ssl_(SSL_new(context), SSL_free) {
    SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  }

  /// Performs the handshake as a client of the host `name`, or as the server if `name` is empty.
  Task<> shake_hands(std::string name) {
    SSL* ssl = ssl_.get();
    const auto step = name.empty() ? SSL_accept : SSL_connect;
    offer_session(ssl);
    if (name.empty()) {
      name = "a client";
    } else if (is_ip_address(name)) {
      X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name.c_str());
    } else {
      SSL_set_tlsext_host_name(ssl, name.c_str());
      SSL_set_hostflags(ssl, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
      SSL_set1_host(ssl, name.c_str());
    }
    while (true) {
      ERR_clear_error();
      const int state = SSL_get_error(ssl, step(ssl));
      if (state != SSL_ERROR_NONE && state != SSL_ERROR_WANT_READ) reject(name);
      co_await send_pending();
      if (state == SSL_ERROR_NONE) co_return;
      if (!co_await receive()) throw Error("the connection was closed during the TLS handshake");
    }
  }

  Task<std::string_view> read() override {
    plain_.clear();
    while (true) {
      const int state = decrypt();
      if (!plain_.empty() || state == SSL_ERROR_ZERO_RETURN) co_return plain_;
      if (state != SSL_ERROR_WANT_READ) throw Error("TLS failed: " + last_error());
      // HTTP and WebSocket framing detect a truncated stream, so an end without close_notify need not be an error here.
      if (!co_await receive()) co_return plain_;
    }
  }

  Task<> write(std::string_view bytes) override {
    // OpenSSL's buffer keeps the size of the largest write for as long as the connection lasts.
    constexpr std::size_t largest_piece = 256 << 10;
    do {
      const int size = static_cast<int>(std::min(bytes.size(), largest_piece));
      ERR_clear_error();
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `size` is within its size.
      if (size > 0 && SSL_write(ssl_.get(), bytes.data(), size) <= 0) throw Error("TLS failed: " + last_error());
      bytes.remove_prefix(size);
      co_await send_pending();
    } while (!bytes.empty());
  }

 private:
  [[noreturn]] void reject(const std::string& name) const {
    const long verdict = SSL_get_verify_result(ssl_.get());
    if (verdict == X509_V_OK || SSL_get_verify_mode(ssl_.get()) == SSL_VERIFY_NONE) {
      throw Rejected("the TLS handshake with " + name + " failed: " + last_error());
    }
    throw Rejected("the server's certificate is not trusted for " + name + ": " +
                   X509_verify_cert_error_string(verdict));
  }

  /// Decrypts all that has arrived into `plain_`, and returns OpenSSL's code for why there is no more.
  int decrypt() {
    std::array<char, 16384> record;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    ERR_clear_error();
    while (true) {
      const int count = SSL_read(ssl_.get(), record.data(), record.size());
      if (count <= 0) return SSL_get_error(ssl_.get(), count);
      plain_.append(record.data(), count);
    }
  }

  Task<bool> receive() {
    const std::string_view bytes = co_await lower_->read();
    if (!bytes.empty()) BIO_write(SSL_get_rbio(ssl_.get()), bytes.data(), static_cast<int>(bytes.size()));
    co_return !bytes.empty();
  }

  Task<> send_pending() {
    BIO* out = SSL_get_wbio(ssl_.get());
    std::string bytes(BIO_ctrl_pending(out), '\0');
    BIO_read(out, bytes.data(), static_cast<int>(bytes.size()));
    co_await lower_->write(bytes);
  }

  std::unique_ptr<ByteStream> lower_;
  Owned<SSL> ssl_;
  std::string plain_;
};

}  // namespace

TlsContext::TlsContext(const TlsOptions& options)
    : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free), server_name_(options.server_name) {
  SSL_CTX* context = context_.get();
  constexpr std::string_view protocols = "\x08http/1.1";
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
#if OPENSSL_VERSION_NUMBER < 0x30500000  // Later ones lead with a post-quantum group, which should stay.
  // P-256 comes first because every server supports it. OpenSSL would offer X25519 first, and a server without that
  // needs another round trip and may then pick the slow P-384.
  SSL_CTX_set1_groups_list(context, "P-256:X25519:P-384:P-521");
#endif
  SSL_CTX_set_alpn_protos(context, reinterpret_cast<const unsigned char*>(protocols.data()), protocols.size());
  SSL_CTX_set_verify(context, options.insecure || options.as_server ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  if (!options.authorities.empty()) {
    for (const Owned<X509>& authority : read_certificates(options.authorities, "the certificate authority")) {
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
    }
  } else if (!options.insecure) {
    SSL_CTX_set_default_verify_paths(context);
  }
  if (!options.certificate.empty()) use_identity(context, options);
  if (options.as_server) return;
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
  SSL_CTX_sess_set_new_cb(context, keep_session);
}

Task<std::unique_ptr<ByteStream>> TlsContext::accept(std::unique_ptr<ByteStream> lower) const {
  return secure(std::move(lower), "");
}

// A context is used for only one host, so the TLS session that it offers to resume was verified for this name.
Task<std::unique_ptr<ByteStream>> TlsContext::secure(std::unique_ptr<ByteStream> lower, std::string host) const {
  auto stream = std::make_unique<TlsStream>(context_.get(), std::move(lower));
  co_await stream->shake_hands(server_name_.empty() ? host : server_name_);
  co_return stream;
}

}  // namespace muster::http
