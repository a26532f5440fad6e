// Enough of CUDA's runtime for an exported kernel to run on the CPU.
#pragma once
#define WAITS 1
#include "../host.hpp"

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaMemcpyKind { cudaMemcpyDefault };
typedef void* cudaStream_t;
struct dim3 {
  long long x, y, z;
  dim3(unsigned x, unsigned y, unsigned z) : x(x), y(y), z(z) {}
};

static cudaError_t cudaMalloc(void** at, size_t bytes) { return *at = malloc(bytes), cudaSuccess; }
static cudaError_t cudaMallocAsync(void** at, size_t bytes, void*) { return cudaMalloc(at, bytes); }
static void cudaFreeAsync(void* at, void*) { free(at); }
static void cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { memcpy(to, from, bytes); }
static cudaError_t cudaMemsetAsync(void* at, int, size_t bytes, void*) { return memset(at, 0, bytes), cudaSuccess; }

template <typename... T>
static cudaError_t cudaLaunchKernel(void (*kernel)(T...), dim3 grid, dim3 block, void** args, int, void*) {
  const long long extents[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z};
  return run(kernel, args, extents), cudaSuccess;
}
