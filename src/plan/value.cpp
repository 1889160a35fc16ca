#include "muster/value.hpp"

#include "runtime/text.hpp"

namespace muster {

Value Value::join(std::vector<Value> parts, std::string separator) {
  Value value(std::move(separator));
  value.form_ = Form::joined;
  value.parts_ = std::move(parts);
  return value;
}

Value Value::json_string(Value inner) {
  Value value = join({std::move(inner)});
  value.form_ = Form::json_string;
  return value;
}

Value Value::base64(Value inner) {
  Value value = join({std::move(inner)});
  value.form_ = Form::base64;
  return value;
}

std::string Value::evaluate(const std::function<std::string(const Reference&)>& resolve) const {
  if (form_ == Form::plain) return reference_ ? resolve(*reference_) : literal_;
  std::vector<std::string> texts;
  texts.reserve(parts_.size());
  for (const Value& part : parts_) texts.push_back(part.evaluate(resolve));
  std::string text = muster::join(texts, literal_);
  if (form_ == Form::joined) return text;
  if (form_ == Form::base64) return base64_encode(text);
  std::string quoted = "\"";
  append_json_escaped(quoted, text);
  return quoted + '"';
}

std::vector<Reference> Value::references() const {
  std::vector<Reference> found;
  std::ignore = evaluate([&](const Reference& reference) {
    found.push_back(reference);
    return std::string();
  });
  return found;
}

}  // namespace muster
