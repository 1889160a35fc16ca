#pragma once

#include <functional>
#include <string>

#include "http/client.hpp"
#include "kube/config.hpp"
#include "runtime/semaphore.hpp"
#include "runtime/text.hpp"

namespace muster::kube {

/// Something that the user should hear, and that ends nothing.
using Notice = std::function<void(const std::string&)>;

/// Keeps a client's token and certificate fresh. One refresh runs at a time, and serves all who wait for it.
class Credentials {
 public:
  /// `config` and `http` must outlive it.
  Credentials(const Config& config, http::Client& http, Notice notice);

  /// Adds the headers that say who is asking. Returns the credentials' version. Throws `http::Rejected`.
  Task<int> sign(http::Headers& headers);
  /// The server has refused that version, so the next request gets new ones.
  void refused(int version) noexcept;

 private:
  Task<> read_files();
  Task<> run_plugin(const ExecPlugin& plugin);
  void use_certificate(const std::string& certificate, const std::string& key);

  const Config& config_;
  http::Client& http_;
  Notice notice_;
  http::TlsOptions tls_;
  std::string authorization_;
  int version_ = 0;
  /// On the wall clock, which goes on while a laptop sleeps.
  WallTime stale_at_;
  Semaphore refreshing_{1};
};

}  // namespace muster::kube
