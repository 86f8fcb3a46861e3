// The GPUs' side of the PyTorch adapter: what CUDA calls do while an operator's CUDA implementation runs.
#pragma once

#include "gpu/copy.h"
#include "gpu/kernel.h"
#include "runtime/adapters/pytorch/host.h"

namespace rankle::cuda {

using OperatorCall = pytorch::Call;

// Null outside operators.
OperatorCall* current_operator();
bool is_rehearsing();
bool replaces_kernels();

// In place of the calls of these names, while the above hold.
cudaError_t replace_kernel(gpu::Function& function, gpu::Stream& stream);
cudaError_t rehearse(const gpu::Copy& what);
cudaError_t rehearse_work(gpu::Stream& stream);
cudaError_t rehearse_wait();

// A kernel that needs nothing. It answers for those of a rehearsal, whose images take long to unpack.
gpu::Function& blank_kernel();

// PyTorch's own kernels outside operators, for builds without PTX. False if it is none of them.
bool make_pytorch_task(gpu::Function& function, const gpu::Launch& launch, gpu::Task& task);

}  // namespace rankle::cuda
