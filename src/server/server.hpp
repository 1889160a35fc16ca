#pragma once

#include "server/routes/routes.hpp"

namespace muster::server {

/// The REST API and the web page. docs/server.md describes both.
class Server {
 public:
  /// `hosts` are the names that it answers to, besides IP addresses and localhost.
  Server(Cluster cluster, std::vector<User> users, std::vector<std::string> hosts)
      : cluster_(std::move(cluster)), users_(std::move(users)), hosts_(std::move(hosts)) {}

  /// Until cancelled, which also undoes the submissions that are under way. `tls` may be null.
  Task<> run(Listener& listener, const http::TlsContext* tls);

 private:
  struct Tally {
    std::int64_t count = 0;
    double seconds = 0;
  };

  Task<> answer(const http::Request& request, http::Reply& reply);
  Task<> route(const http::Request& request, http::Reply& reply, std::string& name);
  Task<bool> answer_anyone(std::string path, http::Reply& reply);
  [[nodiscard]] std::string metrics() const;

  Cluster cluster_;
  std::vector<User> users_;
  std::vector<std::string> hosts_;
  /// By route and status.
  std::map<std::pair<std::string, int>, Tally> tallies_;
  int answering_ = 0;
};

/// Why a request comes from where it must not; empty if it does not.
std::string foreign_source(const http::Headers& headers, const std::vector<std::string>& hosts);

}  // namespace muster::server
