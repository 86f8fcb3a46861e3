// Runs a launch on its stream, and turns how it ends into errors and findings.
#pragma once

#include "gpu/ptx/ptx.h"
#include "gpu/work.h"

namespace rankle::gpu {

// `launch` has its shape, parameters and globals.
void run_kernel(Work& work, ptx::Module& module, const ptx::Kernel& kernel, const ptx::Launch& launch);

}  // namespace rankle::gpu
