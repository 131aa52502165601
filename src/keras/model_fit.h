#pragma once

#include "keras/checkpoint.h"
#include "keras/model_data.h"
#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit {

/// Throws the InputError that `fit` or `evaluate` would for data that does not suit the compiled
/// model. Builds the model, but runs nothing.
void check_data(const Model& model, const Arrays& x, const Arrays& y);

// What `fit` on arrays and `fit` on a Dataset share.

/// A phase that lacks only its step function.
struct LaidOut {
  Phase phase;
  BatchLayout layout;
  std::string name{};  ///< Of the Dataset that it comes from, if any.
};

struct FitData {
  LaidOut training;
  std::optional<LaidOut> validation{};
  SharedEncoding encoding{};
  std::vector<Finding> findings{};
  RunFacts checksums{};  ///< Checksums of the data sets, if the run has checkpoints.
};

LaidOut laid_out(const ModelData& data);
/// The options' `validation_data`, checked.
ModelData given_validation(const Model& model, const Objectives& objectives,
                           const FitOptions& options);
void check_fit_options(const FitOptions& options);
/// `findings` are those that the caller has about the arrays.
History fit_arrays(Model& model, const Arrays& x, const Arrays& y, const FitOptions& options,
                   std::vector<Finding> findings);
History run_fit(Model& handle, const Objectives& objectives, const FitData& data,
                const FitOptions& options);

}  // namespace surefit
