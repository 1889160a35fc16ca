// The static command runs on any Linux, so it must neither load that system's modules nor expect the paths of the one
// that it was built on. The linker sends two library calls through here.

#include <fcntl.h>
#include <netdb.h>
#include <nss.h>
#include <openssl/ssl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "runtime/file.hpp"

namespace {
using namespace muster;

/// Where Debian, Red Hat, SUSE and Alpine keep their certificate authorities.
constexpr std::array authority_files{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                     "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

[[gnu::constructor]] void load_no_modules() {
  // These two sources are part of the C library. Any other would bring a second C library into the process.
  ::__nss_configure_lookup("hosts", "files dns");
  // A system's configuration is for its own version of OpenSSL, and may name providers to load.
  if (environment_value("OPENSSL_CONF").empty()) OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
}

/// Asks the system's own C library, which also knows sources such as mDNS and LDAP. It gives nothing if that fails.
std::string address_from_getent(const char* host) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const Fd from_child(ends[0]);
  Fd to_parent(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, to_parent.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);
  const std::array<const char*, 5> argv{"getent", "ahosts", "--", host, nullptr};
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, argv[0], &actions, nullptr, const_cast<char**>(argv.data()), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return "";
  to_parent.close();
  const std::string answer = read_up_to(from_child.get(), 65536);
  ::waitpid(child, nullptr, 0);
  return answer.substr(0, answer.find_first_of(" \t"));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

int __real_getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found);
int __real_SSL_CTX_set_default_verify_paths(SSL_CTX* context);

int __wrap_getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
  const int error = __real_getaddrinfo(host, service, hints, found);
  const std::string address = error == 0 || host == nullptr ? "" : address_from_getent(host);
  return address.empty() ? error : __real_getaddrinfo(address.c_str(), service, hints, found);
}

int __wrap_SSL_CTX_set_default_verify_paths(SSL_CTX* context) {
  for (const char* file : authority_files) {
    if (!environment_value("SSL_CERT_FILE").empty() || SSL_CTX_load_verify_file(context, file) == 1) break;
  }
  return __real_SSL_CTX_set_default_verify_paths(context);
}
}
// NOLINTEND(bugprone-reserved-identifier)
