#pragma once

#include "agent/program/runs.hpp"
#include "agent/program/sockets.hpp"

namespace muster::agent {

/// The resident agent: it lets clients in, keeps their links, and gives each request to whatever answers it.
class Server {
 public:
  explicit Server(Settings settings) : settings_(std::move(settings)) {}

  /// Serves until it is dismissed, or until its container is to end. It returns the container's exit status.
  Task<int> run();
  /// Serves one guest, until that guest has gone and all that it started has ended.
  Task<> serve_one(ByteStream& stream);

 private:
  /// A coordinator's or a guest's link. Its requests share it, and may outlast its connections.
  struct Client {
    Link link{Link::Side::agent};
    std::string name;
    std::int64_t epoch = 0;
    /// It rises with each connection. An earlier connection ends when it sees that.
    std::uint64_t connections = 0;
    int open_connections = 0;
    Semaphore carrier{1};
  };

  Task<> accept_locally(OwnSocket& socket);
  Task<> accept_from_network();
  Task<> serve_local(Fd socket);
  Task<> serve_remote(Fd socket);
  Task<> serve_client(Wire& wire, Hello hello);
  /// Gives the client that a `Hello` is from, or throws the reason for turning it away.
  std::shared_ptr<Client> client_for(const Hello& hello);
  Task<> serve_requests(std::shared_ptr<Client> client);
  Task<> serve_request(std::shared_ptr<Client> client, std::unique_ptr<Channel> channel);
  Task<> answer(const Client& client, Channel& channel, Message request);
  Task<> keep_offer(Channel& channel, Offer offer);
  Task<> tell_of_holder(Channel& channel, std::int64_t epoch);
  Task<> dismiss(Channel& channel);
  Task<> until_terminated();
  Task<> until_abandoned();

  Settings settings_;
  Runs runs_{settings_};
  Switchboard switchboard_;
  /// It owns the connections and the requests.
  Scope* scope_ = nullptr;
  std::shared_ptr<Client> coordinator_;
  Notifier connections_changed_;
  std::string state_key_;
  /// By the public keys that open them.
  std::map<std::string, Offer> offers_;
  /// Connections from the network that have not yet proved who they are.
  int strangers_ = 0;
  Latch dismissed_;
};

}  // namespace muster::agent
