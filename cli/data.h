#pragma once

// From the command's flags and the model to data sets.

#include <optional>
#include <string>

#include "commands.h"
#include "data/open.h"
#include "objective.h"

namespace surefit::cli {

/// What was saved with the weights that the model is to have. May be null.
SharedEncoding saved_encoding(const Model& model, const ModelArguments& arguments);

/// The flags, and what the model says where they are silent. `loss` need not be defined.
OpenRequest request_for(const DataArguments& arguments, const Model& model, const Loss& loss,
                        const SharedEncoding& encoding);

/// With --regression, a loss that is open becomes one for amounts, and one for classes is refused.
Objective for_labels(Objective objective, const DataArguments& arguments, const Model& model);

/// The data of `train`, read by the model's Encoding if it has one.
DataSplits open_for_training(const TrainArguments& arguments, const Model& model, const Loss& loss,
                             Report& report);

/// Shows the data's findings, and gives it back without them, so that they are shown once.
Dataset reported(const Dataset& data, Report& report);

void show_findings(DataSplits& data, Report& report);

/// For when --validation-split is given.
void drop_own_validation(DataSplits& data);

/// Gives the data a validation set: that of --validation-split, or else its own, or else `fraction`
/// of the training set. Arrays too are split at random, unless --validation-split is given without
/// --random-split.
void hold_out_validation(DataSplits& data, const TrainArguments& arguments, double fraction);

/// Says how many samples there are, and of what types.
void note_data(const DataSplits& data);
/// Says what the samples were made from, and names the classes in the JSON object.
void note_encoding(const SharedEncoding& encoding, Report& report);

/// Such as "uint8[50000, 32, 32, 3]", for array 0 (the inputs) or 1 (the labels).
std::string describe_array(const Dataset& data, std::size_t array);

/// Into the built model's first Embedding.
void load_word_vectors(const std::string& path, const Model& model, const Dataset& data);

}  // namespace surefit::cli
