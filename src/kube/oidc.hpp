#pragma once

// The old auth provider `oidc` of a kubeconfig.

#include "kube/credentials.hpp"

namespace muster::kube {

struct IdToken {
  std::string text;
  /// When to ask again.
  WallTime stale_at;
};

/// Gives the token that the file has now. If that is about to expire, it gets another from the issuer, and writes that
/// into the file with the new refresh token, since the old one may no longer work. Throws `http::Rejected` if the
/// issuer refuses, and `Error` if it cannot be reached.
Task<IdToken> current_id_token(OidcUser user, Notice notice);

}  // namespace muster::kube
