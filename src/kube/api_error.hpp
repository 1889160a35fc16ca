#pragma once

#include <string>

#include "status/cause.hpp"

namespace muster::kube {

/// The API server's refusal, in its own words.
class ApiError : public Error {
 public:
  /// `body` is a Status, or whatever a gateway sent instead.
  static ApiError from_reply(int status, const std::string& body);

  /// Whether access control refused it, rather than quota or admission.
  [[nodiscard]] bool is_denied() const;
  /// Whether an admission webhook or policy has refused it.
  [[nodiscard]] bool is_by_policy() const;
  /// Whether the very same request may well succeed in a moment.
  [[nodiscard]] bool is_passing() const;
  /// What to try; may be empty.
  [[nodiscard]] std::string hint() const;

  int status = 0;
  std::string reason;
  /// The resource that `details` names.
  std::string resource;

 private:
  using Error::Error;
};

/// Any error as a cause, with the hint of an `ApiError`. An error that has no code of its own gets `otherwise`.
Cause cause_of(const std::exception& error, Code otherwise = Code::muster_failed);

}  // namespace muster::kube
