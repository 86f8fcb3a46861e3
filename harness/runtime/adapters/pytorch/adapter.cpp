// Runs PyTorch's CUDA operators through their CPU implementations, on the virtual GPUs' bytes. docs/cuda-pytorch.md
// says how. The explorer compiles this file against the user's PyTorch, as one unit, since the headers take most of the
// time.
#include <torch/version.h>

#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR < 203
#error "PyTorch is older than 2.3; upgrade it"
#endif

#include "attention.cpp"
#include "batch_norm.cpp"
#include "cudnn.cpp"
#include "dispatch.cpp"
#include "forms.cpp"
#include "job.cpp"
#include "recurrent.cpp"
#include "rules.cpp"
#include "tensors.cpp"
