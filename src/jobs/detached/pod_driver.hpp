#pragma once

#include "jobs/detached/order.hpp"

namespace muster::detached {

/// What a coordinator does besides its session when it is a pod: it lets clients in, leaves spares of its kit with
/// replicas, records the job, and then lingers with the results or leaves them on the claim.
class PodDriver : public RecordingDriver {
 public:
  /// Makes the pod's folders and its agent's file. It blocks, and throws `Error` if the claim cannot be written. It
  /// gives the folders that `fetch` will fill.
  static std::vector<std::string> furnish_pod(const Order& order);

  /// `client` must outlive it.
  PodDriver(kube::Client& client, const Order& order, std::vector<std::string> folders, bool has_kit,
            kube::Notice notice);

  void before_run(Coordinator& coordinator, control::Server& control) override;
  Task<> run(Coordinator& coordinator) override;
  Task<std::optional<JsonObject>> route(Coordinator& coordinator, const http::Request& request) override;
  Task<> before_release(Coordinator& coordinator) override;
  bool interrupted(int status) override;

 private:
  Task<> serve(Coordinator& coordinator);
  Task<> leave_when_terminated(Coordinator& coordinator);
  Task<> check_log(Coordinator& coordinator);
  Task<> linger(Coordinator& coordinator);

  kube::Client& client_;
  Keeping keeping_;
  std::string kit_key_;
  bool saves_logs_;
  bool has_kit_;
  KeptResults results_;
  Coordinator* coordinator_ = nullptr;
  control::Server* control_ = nullptr;
  bool is_lingering_ = false;
  Latch terminated_;
  Latch interrupted_;
  Latch fetched_;
  Latch has_lingered_;
};

}  // namespace muster::detached
