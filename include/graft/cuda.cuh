// The Cuda backend, tensors, ops, layers, adapters and optimizers. It needs nvcc and cuBLASLt, and not Eigen.
#pragma once

#include <cstdio>

#include <graft/backend/cuda.cuh>
#include <graft/backend/cuda_graph.cuh>
#include <graft/generic.hpp>
