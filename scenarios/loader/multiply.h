#pragma once

#include <cuda_runtime_api.h>

namespace scenarios {

// Queues out[i] = in[i] * factor.
cudaError_t multiply(float* out, const float* in, float factor, unsigned size, cudaStream_t stream);

}  // namespace scenarios
