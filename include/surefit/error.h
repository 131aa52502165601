#pragma once

#include <stdexcept>

namespace surefit {

/// The base of everything that Surefit throws. Thrown as itself when a run fails.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument, a model or a file is not what was expected. The message says what was.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A device is missing, unusable or out of memory. The message names the cause.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace surefit
