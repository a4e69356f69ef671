// The Cpu backend, tensors, ops, layers, adapters and optimizers. It needs Eigen alone.
#pragma once

#include <cstdio>

#include <graft/backend/cpu.hpp>
#include <graft/generic.hpp>
