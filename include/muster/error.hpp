#pragma once

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

namespace muster {

/// A failure whose message is written for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad input, found before anything was created.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Something else has the name that was asked for.
class NameTaken : public Error {
 public:
  using Error::Error;
};

/// Thrown by every wait in a cancelled scope. `what()` is the first reason that was given. Let it propagate. It does
/// not derive from `std::runtime_error`, so handlers for failures do not swallow it.
class Cancelled : public std::exception {
 public:
  explicit Cancelled(std::shared_ptr<const std::string> reason) noexcept : reason_(std::move(reason)) {}
  [[nodiscard]] const char* what() const noexcept override { return reason_->c_str(); }

 private:
  std::shared_ptr<const std::string> reason_;
};

}  // namespace muster
