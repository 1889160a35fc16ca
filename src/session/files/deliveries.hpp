#pragma once

#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "runtime/semaphore.hpp"
#include "session/files/mirror.hpp"

namespace muster {

/// Content that every replica of a role gets, before its program starts or as soon as it is added.
struct Delivery {
  Package package;
  Value remote;
  /// Where it was packed from. If the package is null, a successor has not found that.
  std::string local;
  /// It rises from 1 in the order in which they were added.
  std::int64_t number = 0;
  /// If there is one, it serves the replicas that are warm.
  std::shared_ptr<Mirror> mirror;
};

/// What a new replica of one role has to be given, in order.
class Deliveries {
 public:
  /// `transfers` bounds the uploads of the whole session. It and the courier must outlive this.
  Deliveries(Semaphore& transfers, Courier& courier) : transfers_(transfers), courier_(courier) {}

  /// It forgets the earlier deliveries that this one overwrites completely.
  void add(Delivery delivery);
  [[nodiscard]] std::optional<Delivery> first_after(std::int64_t number) const;
  /// The number of the latest, or 0.
  [[nodiscard]] std::int64_t last() const noexcept { return added_; }
  [[nodiscard]] const std::vector<Delivery>& all() const noexcept { return all_; }
  /// Sends one to a replica that is open, whether or not it has been added. Throws `Error`.
  Task<> send(Delivery delivery, std::shared_ptr<Replica> replica, Evaluator evaluate, Tally* tally = nullptr);

 private:
  Semaphore& transfers_;
  Courier& courier_;
  std::vector<Delivery> all_;
  std::int64_t added_ = 0;
};

}  // namespace muster
