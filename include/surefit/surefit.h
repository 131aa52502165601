#pragma once

// The whole public interface.

#include "surefit/compile.h"
#include "surefit/data.h"
#include "surefit/device.h"
#include "surefit/dtype.h"
#include "surefit/error.h"
#include "surefit/files.h"
#include "surefit/finding.h"
#include "surefit/history.h"
#include "surefit/initializers.h"
#include "surefit/layers.h"
#include "surefit/losses.h"
#include "surefit/metrics.h"
#include "surefit/model.h"
#include "surefit/ops.h"
#include "surefit/optimizers.h"
#include "surefit/random.h"
#include "surefit/regularizers.h"
#include "surefit/tape.h"
#include "surefit/tensor.h"
#include "surefit/variable.h"
