// The whole C++ interface.
#pragma once

#include "ferrule/bench.h"
#include "ferrule/custom_operator.h"
#include "ferrule/diff.h"
#include "ferrule/dtype.h"
#include "ferrule/error.h"
#include "ferrule/execution.h"
#include "ferrule/graph_builder.h"
#include "ferrule/model.h"
#include "ferrule/op_options.h"
#include "ferrule/scheduler.h"
#include "ferrule/shape.h"
#include "ferrule/shared_span.h"
#include "ferrule/tensor.h"
#include "ferrule/tensor_buffer.h"
#include "ferrule/tensor_info.h"
#include "ferrule/tensor_view.h"
