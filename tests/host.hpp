// Enough of CUDA to run a kernel on the CPU. If it WAITS, each thread is a fiber, and runs on its
// own up to the next barrier: the order in which a missing barrier does the most harm.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <utility>
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

static struct { unsigned x, y, z; } blockIdx, threadIdx;
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static void atomicAdd(int* at, int value) { *at += value; }

static const int STACK = 1 << 19;
static ucontext_t scheduler, fibers[1024];
static int current, finished;
static void (*launched)();
static void __syncthreads() { swapcontext(&fibers[current], &scheduler); }
static void fiber() { launched(); ++finished; }

template <typename T> static T __shfl_xor_sync(unsigned, T value, int step) {
  static T lanes[1024];
  lanes[current] = value;
  __syncthreads();
  value = lanes[current ^ step];
  __syncthreads();
  return value;
}

static void run_block(const long long* n) {
  static char* stacks = (char*)malloc(1024L * STACK * WAITS);
  const int threads = n[0] * n[1] * n[2];
  for (int k = 0; k < threads * WAITS; ++k) {
    getcontext(&fibers[k]);
    fibers[k].uc_stack = {};
    fibers[k].uc_stack.ss_sp = stacks + (long)k * STACK;
    fibers[k].uc_stack.ss_size = STACK;
    fibers[k].uc_link = &scheduler;
    makecontext(&fibers[k], fiber, 0);
  }
  for (finished = 0; finished == 0;) {
    for (current = 0; current < threads; ++current) {
      threadIdx.x = current % n[0];
      threadIdx.y = current / n[0] % n[1];
      threadIdx.z = current / n[0] / n[1];
      if (WAITS) swapcontext(&scheduler, &fibers[current]); else fiber();
    }
  }
  if (finished != threads) abort();  // some threads wait at a barrier that the others missed
}

template <typename... T, unsigned long... K>
static void run(void (*function)(T...), void** given, const long long* n, std::index_sequence<K...>) {
  static void (*kernel)(T...);
  static void** args;
  kernel = function, args = given;
  launched = [] { kernel(*(T*)args[K]...); };
  for (blockIdx.x = 0; blockIdx.x < n[0]; ++blockIdx.x)
    for (blockIdx.y = 0; blockIdx.y < n[1]; ++blockIdx.y)
      for (blockIdx.z = 0; blockIdx.z < n[2]; ++blockIdx.z) run_block(n + 3);
}

template <typename... T> static void run(void (*kernel)(T...), void** args, const long long* n) {
  run(kernel, args, n, std::index_sequence_for<T...>());
}
