#pragma once

// What a detached coordinator's pod holds, and where. Clients of later releases rely on this, and docs/state.md lists
// it.

namespace muster::detached {

/// The coordinator's pod counts as the one replica of this role, and its main container has this name.
constexpr const char* role = "muster";
/// The init container that takes the kit in.
constexpr const char* receiver = "muster-receive";
constexpr const char* receiver_socket = "/tmp/receive.sock";

/// A pod has this annotation if its coordinator provides `agent_file` and `control_socket`. Those of the first release
/// do not.
constexpr const char* control_annotation = "muster/control";
constexpr const char* state_folder = "/tmp/muster";
constexpr const char* agent_file = "/tmp/muster/agent";
constexpr const char* control_socket = "/tmp/muster/control.sock";

/// The Secret's files, for an order that travels in one.
constexpr const char* secret_folder = "/etc/muster/order";
/// The kit is what the client sends in by exec: the order, the plan's files, and muster itself unless the image has it.
constexpr const char* kit_folder = "/tmp/muster/kit";
/// The Secret's key that opens the replicas' copies of the kit, and where a replacement has it.
constexpr const char* kit_key = "kit-key";
constexpr const char* kit_key_folder = "/etc/muster/key";
/// Where replicas have their copies of the kit.
constexpr const char* spare_folder = "/muster-run/kit";
/// Files that the control API is to deliver, and that have come from another machine.
constexpr const char* uploads_folder = "/tmp/muster/uploads";

/// This folder, or one on the claim, has the two entries below.
constexpr const char* kept_folder = "/tmp/muster/kept";
constexpr const char* claim_folder = "/muster-store";
constexpr const char* kept_log = "log";
constexpr const char* kept_results = "results";

/// A client posts to this route of the control API once it has copied the results and the log.
constexpr const char* fetched_route = "/v1/fetched";

}  // namespace muster::detached
