#pragma once

#include <functional>
#include <string>

#include "http/client.hpp"
#include "kube/config.hpp"
#include "runtime/semaphore.hpp"
#include "runtime/text.hpp"

namespace muster::kube {

/// Shows the user a message about something that is not a failure.
using Notice = std::function<void(const std::string&)>;

/// Keeps a client's token and certificate fresh. Only one refresh runs at a time, and all waiting requests use its
/// result.
class Credentials {
 public:
  /// `config` and `http` must outlive it.
  Credentials(const Config& config, http::Client& http, Notice notice);

  /// Adds the headers that identify the user. Returns the credentials' version, for `refused`. Throws `http::Rejected`,
  /// or `Error` if trying again may help.
  Task<int> sign(http::Headers& headers);
  /// Notes that the server has refused this version of the credentials, so that the next request refreshes them.
  void refused(int version) noexcept;

 private:
  Task<> read_files();
  Task<> use_oidc(const OidcUser& user);
  Task<> run_plugin(const ExecPlugin& plugin);
  void use_certificate(const std::string& certificate, const std::string& key);

  const Config& config_;
  http::Client& http_;
  Notice notice_;
  http::TlsOptions tls_;
  std::string authorization_;
  int version_ = 0;
  /// When the credentials need a refresh. This is on the wall clock, which keeps running while a laptop sleeps.
  WallTime stale_at_;
  Semaphore refreshing_{1};
};

}  // namespace muster::kube
