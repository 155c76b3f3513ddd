"""Operations for CUDA devices: `varlen` on torch's own kernels, and `ops` on Triton kernels for CUDA graphs."""
