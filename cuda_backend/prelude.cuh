// A kernel's source takes the paragraphs of this file that it needs. Each is named by its first line.

// Vector
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector { T lane[N]; };

// Packed
// Registers that keep narrow elements side by side. In a plain array each would take a register, and
// unpacking them would wait for each load before the next could start.
template <typename T, int N> struct Packed {
  static constexpr int each = 4 / sizeof(T), bits = 8 * sizeof(T);
  unsigned words[(N + each - 1) / each] = {};
  __device__ T operator[](int at) const { return (T)(words[at / each] >> at % each * bits); }
  __device__ void set(int at, T value) {
    const unsigned mask = (1u << bits) - 1, shift = at % each * bits;
    words[at / each] = (words[at / each] & ~(mask << shift)) | ((value & mask) << shift);
  }
  template <int Lanes> __device__ void load(int first, const Vector<T, Lanes>* from) {
    const auto all = *(const Vector<unsigned, Lanes / each>*)from;
    for (int k = 0; k < Lanes / each; ++k) words[first / each + k] = all.lane[k];
  }
  template <int Lanes> __device__ void store(int first, Vector<T, Lanes>* to) const {
    Vector<unsigned, Lanes / each> all;
    for (int k = 0; k < Lanes / each; ++k) all.lane[k] = words[first / each + k];
    *(Vector<unsigned, Lanes / each>*)to = all;
  }
};

// Words
// A vector of which only some lanes are used. Declared by its lanes, it would be loaded lane by lane.
template <typename T, int N> struct alignas(sizeof(T) * N) Words {
  unsigned words[sizeof(T) * N / 4];
  __device__ T operator[](int at) const {
    T lane;
    memcpy(&lane, (const char*)words + at * sizeof(T), sizeof(T));
    return lane;
  }
};
template <typename T> struct Words<T, 1> {
  T lane;
  __device__ T operator[](int) const { return lane; }
};

// zero_bytes
// What a wide load reads where its guard fails. The widest vector is 64 lanes of 8 bytes.
alignas(16) __device__ char zero_bytes[512];

// Picked
// Aligned vectors, of which only those are read that hold an element that some lane wants.
template <typename T, int Width, int Count> struct Picked {
  bool is_wanted[Count] = {};
  Index starts[Count] = {};  // left unset, ptxas may use one for the equal index of another load
  Words<T, Width> vectors[Count];
  __device__ void want(Index element, int place) {
    is_wanted[place / Width] = true;
    starts[place / Width] = element - place % Width;
  }
  __device__ void read(const T* array) {
    for (int k = 0; k < Count; ++k)
      vectors[k] = *(const Words<T, Width>*)(is_wanted[k] ? array + starts[k] : (const T*)zero_bytes);
  }
  __device__ T operator[](int place) const { return vectors[place / Width][place % Width]; }
};

// divide_by
// x / d for x >= 0, with a multiplier and a shift that the host computes from d.
__device__ inline Index divide_by(Index x, UIndex multiplier, int shift) {
  UIndex twice = (UIndex)x << 1;
  return (Index)((sizeof(Index) == 4 ? __umulhi(twice, multiplier) : __umul64hi(twice, multiplier)) >> shift);
}

// floor_div
template <typename T> __device__ inline T floor_div(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// floor_mod
template <typename T> __device__ inline T floor_mod(T a, T b) {
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

// ceil_div
__device__ inline Index ceil_div(Index a, Index b) {
  return a / b + (a % b != 0 && (a < 0) == (b < 0));
}

// index_min
__device__ inline Index index_min(Index a, Index b) { return a < b ? a : b; }

// index_max
__device__ inline Index index_max(Index a, Index b) { return a < b ? b : a; }

// index_abs
__device__ inline Index index_abs(Index a) { return a < 0 ? -a : a; }

// index_gcd
__device__ inline Index index_gcd(Index a, Index b) {
  while (b != 0) { Index rest = a % b; a = b; b = rest; }
  return a < 0 ? -a : a;
}

// maximum
// NaN if either is, as NumPy has it. Newer GPUs do that in one instruction.
template <typename T> __device__ inline T maximum(T a, T b) { return a > b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
template <> __device__ inline float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// minimum
template <typename T> __device__ inline T minimum(T a, T b) { return a < b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
template <> __device__ inline float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// join
enum Join { Add, Maximum, Minimum };
template <Join Kind, typename T> __device__ inline T join(T a, T b) {
  if (Kind == Maximum) return maximum(a, b);
  if (Kind == Minimum) return minimum(a, b);
  return (T)0.5 == 0 ? (T)((unsigned long long)a + (unsigned long long)b) : a + b;  // integers wrap
}

// shuffle_join
template <Join Kind, int Width, typename T> __device__ inline T shuffle_join(T value) {
  for (int step = Width / 2; step > 0; step /= 2) value = join<Kind>(value, __shfl_xor_sync(~0u, value, step));
  return value;
}

// combine
// Joins a value across the thread axes X, Y and Z of a block of nx * ny * nz. Every thread gets the result.
template <Join Kind, int Width, int Parts, bool X, bool Y, bool Z, typename T>
__device__ inline T combine(T value, int nx, int ny, int nz) {
  value = shuffle_join<Kind, Width>(value);
  if (Width == (X ? nx : 1) && !Y && !Z) return value;
  // Where a warp holds several whole rows of threads, shuffles join those too.
  const int rows = Y && (!X || Width == nx) && 32 % nx == 0 && nx * ny % 32 == 0 ? 32 / nx : 1;
  for (int step = rows / 2; step > 0; step /= 2) value = join<Kind>(value, __shfl_xor_sync(~0u, value, step * nx));
  __shared__ T parts[Parts];
  const int columns = nx / Width, column = threadIdx.x / Width;
  if (threadIdx.x % Width == 0) parts[(threadIdx.z * ny + threadIdx.y) * columns + column] = value;
  __syncthreads();
  if (Width == 32 && !Z) {  // at most 32 parts, side by side, so each warp shuffles them
    const int count = (Y ? ny : 1) * columns, lane = threadIdx.x % 32;
    value = parts[(threadIdx.z * ny + (Y ? 0 : threadIdx.y)) * columns + (lane < count ? lane : 0)];
    if (Kind == Add && lane >= count) value = 0;
    __syncthreads();
    return shuffle_join<Kind, Width>(value);
  }
  for (int z = 0; z < (Z ? nz : 1); ++z)
    for (int y = 0; y < (Y ? ny : 1); y += rows)
      for (int x = 0; x < (X ? columns : 1); ++x) {
        T part = parts[((Z ? z : threadIdx.z) * ny + (Y ? y : threadIdx.y)) * columns + (X ? x : column)];
        value = x + y + z == 0 ? part : join<Kind>(value, part);
      }
  __syncthreads();
  return value;
}

// copy_async
// From global memory to shared. Before sm_80, and for less than 4 bytes, it is an ordinary copy.
template <typename T> __device__ inline void copy_async(T* to, const T* from) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) >= 4) {
    for (int at = 0; at < sizeof(T); at += alignof(T))
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                   :: "r"((unsigned)__cvta_generic_to_shared(to) + at), "l"((const char*)from + at), "n"(alignof(T)) : "memory");
  } else
#endif
  *to = *from;
}

// end_fetch
__device__ inline void end_fetch() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// wait_for_fetches
template <int Pending> __device__ inline void wait_for_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory");
#endif
}

// prefetch_share
// Asks an H100's L2 for as much of an array as this block reads, `lead` bytes further on. It changes no value.
template <typename T> __device__ inline void prefetch_share(const T* array, long long size, int lead) {
#if __CUDA_ARCH__ == 900
  if (threadIdx.x | threadIdx.y | threadIdx.z) return;
  const float share = __fdividef((float)size * sizeof(T), gridDim.x);
  const size_t start = ((size_t)array + lead + (size_t)(share * blockIdx.x)) & ~15ULL;
  const size_t end = min(start + (size_t)share + 47, (size_t)(array + size)) & ~15ULL;
  if (start < end) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(start), "r"((unsigned)(end - start)));
#endif
}

// start_loads
// A branch that no block takes, since none is so deep. No load before it can be put off until after it.
__device__ inline void start_loads() {
#ifdef __CUDA_ARCH__
  if (blockDim.z > 64) __trap();
#endif
}

// bit_cast
template <typename To, typename From> __device__ inline To bit_cast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

// bfloat16
typedef unsigned short bfloat16;

// float16
typedef unsigned short float16;

// from_bfloat16
__device__ inline float from_bfloat16(bfloat16 x) { return bit_cast<float>((unsigned)x << 16); }

// odd_float
// x if a float holds it, or else the neighbour whose last bit is set. That is never a tie between
// two narrower numbers, so rounding it again gives what rounding x once would.
template <typename T> __device__ inline float odd_float(T x) {
  const bool integer = (T)0.5 == 0;
  if (sizeof(T) < 4 || (sizeof(T) == 4 && !integer)) return (float)x;
  double wide = (double)x;
  if (sizeof(T) == 8 && integer && fabs(wide) >= 0x1p53) {  // a double drops up to 11 bits
    const long long whole = (long long)x;
    wide = (double)((whole & 2047) ? (whole & ~2047LL) | 2048 : whole);
  }
  const float nearest = (float)wide;
  if (nearest == wide) return nearest;
  return bit_cast<float>((bit_cast<unsigned>(nearest) - (fabs((double)nearest) > fabs(wide))) | 1);
}

// to_bfloat16
template <typename T> __device__ inline bfloat16 to_bfloat16(T number) {
  const float x = odd_float(number);
#if __CUDA_ARCH__ >= 800
  bfloat16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
#else
  unsigned bits = bit_cast<unsigned>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// from_float16
__device__ inline float from_float16(float16 x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
  return result;
#else
  return bit_cast<_Float16>(x);
#endif
}

// to_float16
template <typename T> __device__ inline float16 to_float16(T x) {
#ifdef __CUDA_ARCH__
  float16 result;
  if (sizeof(T) == 8) asm("cvt.rn.f16.f64 %0, %1;" : "=h"(result) : "d"((double)x));
  else asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"((float)x));
  return result;
#else
  return bit_cast<float16>((_Float16)x);
#endif
}

// integer_floor_divide
// NumPy gives 0 for a zero divisor, and wraps where the quotient overflows.
template <typename T> __device__ inline T integer_floor_divide(T a, T b) {
  return b == 0 ? 0 : (long long)b == -1 ? (T)(0ULL - a) : floor_div(a, b);
}

// integer_remainder
template <typename T> __device__ inline T integer_remainder(T a, T b) {
  return b == 0 || (long long)b == -1 ? 0 : floor_mod(a, b);
}

// integer_power
template <typename T> __device__ inline T integer_power(T base, T exponent) {
  unsigned long long result = 1, square = base;
  for (; exponent > 0; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return (T)result;
}

// near_divide
// At most two places off, for any operands. An exact division branches, which keeps lanes from overlapping.
__device__ inline float near_divide(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a / b;
#endif
}

// logistic_divide
// For b >= 1, which needs no test of its range. At most two places off, or six if b is past 2^126.
__device__ inline float logistic_divide(float a, float b) {
  float reciprocal = 0.25f * b;  // so that it stays a normal number
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(reciprocal));
#else
  reciprocal = 1 / reciprocal;
#endif
  return a * (0.25f * reciprocal);
}

// corrected_quotient
// a / b from the rounded 1 / b (Markstein's correction). It is exact if a, b and a / b lie between 1e-30 and 1e30
// in magnitude, or are 0, infinite or NaN. Otherwise it may be one place off.
__device__ inline float corrected_quotient(float a, float b, float reciprocal) {
  const float quotient = a * reciprocal, corrected = fmaf(fmaf(-b, quotient, a), reciprocal, quotient);
  return fabsf(corrected) > 0 ? corrected : quotient;  // which has a zero's sign, and an infinity
}

// float_remainder
template <typename T> __device__ inline T float_remainder(T a, T b) {
  T rest = fmod(a, b);
  return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// float_floor_divide
// Taking the remainder off first keeps a quotient just under an integer from rounding up to it.
template <typename T> __device__ inline T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  T rest = fmod(a, b);
  T whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  return whole == 0 ? copysign((T)0, a / b) : floor(whole) + (whole - floor(whole) > (T)0.5);
}

// float_rank
__device__ inline int float_rank(float x) {
  const int bits = bit_cast<int>(x + 0.0f);
  return x != x ? 0x7fffffff : bits ^ (bits >> 31 & 0x7fffffff);
}

// checked_index
// An index that is data. One out of range gives 0, and is noted if it counts. Nothing is stored
// here, so that the compiler can share one check among a thread's elements.
__device__ inline Index checked_index(long long at, Index extent, bool counts, bool& any_outside) {
  const bool inside = at >= -(long long)extent && at < extent;
  any_outside |= counts && !inside;
  return !inside ? 0 : at < 0 ? (Index)at + extent : (Index)at;
}
