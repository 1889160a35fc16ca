#include "jobs/adoption/charter.hpp"

#include <filesystem>

#include "agent/protocol/handshake.hpp"

namespace muster {
namespace {

/// The charter is written with each change of the state, so a record's spec that is longer is left out.
constexpr std::size_t longest_spec = 32 << 10;

}  // namespace

std::string encode_charter(Charter charter) {
  RecordSettings record = charter.record.value_or(RecordSettings());
  if (record.spec.size() > longest_spec) record.spec.clear();
  charter.options.inherited_anchor.clear();
  return to_json_text(JsonObject{{"order", encode_order({{}, std::move(charter.options), std::move(record)})},
                                 {"is_recorded", charter.record.has_value()},
                                 {"folder", valid_utf8(charter.folder)},
                                 {"is_detached", charter.is_detached}});
}

Charter decode_charter(const std::string& text) {
  const Json parsed = parse_json(text).value_or(nullptr);
  const Field saved(parsed);
  Order order = decode_order(saved["order"].text());
  return {std::move(order.options), saved["is_recorded"].is_true() ? std::optional(order.record) : std::nullopt,
          saved["folder"].text(), saved["is_detached"].is_true()};
}

Succession first_succession(const SessionOptions& options, std::optional<RecordSettings> record) {
  if (options.local) return {};
  std::error_code absent;
  return {{agent::new_secret_key()},
          encode_charter({options, std::move(record), std::filesystem::current_path(absent)})};
}

}  // namespace muster
