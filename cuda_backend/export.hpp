// An integer of the sizes. If it overflows or divides by zero, whatever tests it is false.
struct Exact {
  long long value;
  bool is_valid;
  Exact(long long value, bool is_valid = true) : value(value), is_valid(is_valid) {}
  explicit operator bool() const { return is_valid && value != 0; }
};

inline Exact narrowed(__int128 value, Exact a, Exact b) {
  return {(long long)value, a.is_valid && b.is_valid && value == (long long)value};
}
inline Exact add(Exact a, Exact b) { return narrowed((__int128)a.value + b.value, a, b); }
inline Exact sub(Exact a, Exact b) { return narrowed((__int128)a.value - b.value, a, b); }
inline Exact mul(Exact a, Exact b) { return narrowed((__int128)a.value * b.value, a, b); }
inline Exact neg(Exact a) { return sub(0, a); }
inline Exact floor_of(Exact a, Exact b) {
  if (b.value == 0) return {0, false};
  const __int128 x = a.value, y = b.value;
  return narrowed(x / y - (x % y != 0 && (x < 0) != (y < 0)), a, b);
}
inline Exact ceiling_of(Exact a, Exact b) { return neg(floor_of(neg(a), b)); }
inline Exact modulo(Exact a, Exact b) { return sub(a, mul(floor_of(a, b), b)); }
inline Exact common_bits(Exact a, Exact b) { return narrowed(a.value & b.value, a, b); }
inline Exact less(Exact a, Exact b) { return narrowed(a.value < b.value, a, b); }
inline Exact same(Exact a, Exact b) { return narrowed(a.value == b.value, a, b); }
inline Exact choose(Exact test, Exact a, Exact b) { return !test.is_valid ? test : test ? a : b; }
inline Exact opposite(Exact a) { return same(a, 0); }
inline Exact least(Exact a, Exact b) { return choose(less(a, b), a, b); }
inline Exact most(Exact a, Exact b) { return choose(less(a, b), b, a); }

// An input. With no strides it is contiguous.
template <int Rank> struct Layout {
  long long strides[Rank + 1], contiguous = 1, contiguous_rows = 1, pitch = 0, address;
  Layout(const void* data, const int64_t* given, std::initializer_list<Exact> shape, int bytes)
      : address((long long)((uintptr_t)data % 16)) {
    Exact dense = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      const Exact extent = shape.begin()[axis];
      strides[axis] = given ? given[axis] : dense.value;
      if (extent.value > 1 && strides[axis] != dense.value) contiguous = 0;
      if (extent.value > 1 && axis == Rank - 1) contiguous_rows = strides[axis] == 1;
      if (extent.value > 1 && axis < Rank - 1) pitch = std::gcd(pitch, strides[axis] * bytes);
      dense = mul(dense, extent);
    }
  }
};

// For `divide_by` in a kernel whose indices have so many bits.
inline int shift_for(Exact divisor) {
  int shift = 0;
  while (divisor.is_valid && ((__int128)1 << shift) < divisor.value) ++shift;
  return shift;
}
inline unsigned long long multiplier_for(Exact divisor, int bits) {
  const unsigned __int128 by = divisor.is_valid && divisor.value > 1 ? divisor.value : 1;
  return (unsigned long long)((((unsigned __int128)1 << (bits - 1 + shift_for(divisor))) + by - 1) / by);
}

// The launches of one call, which stop at the first error.
class Launches {
 public:
  explicit Launches(cudaStream_t stream) : stream(stream) {}
  ~Launches() {
    for (void* buffer : buffers) cudaFreeAsync(buffer, stream);
  }
  void* scratch(Exact bytes) {
    void* buffer = nullptr;
    if (!status) status = cudaMallocAsync(&buffer, bytes.value, stream);
    if (!status) buffers.push_back(buffer);
    return buffer;
  }
  void zero(void* buffer, Exact bytes) {
    if (!status) status = cudaMemsetAsync(buffer, 0, bytes.value, stream);
  }
  template <typename... Parameters, typename... Given>
  void run(void (*kernel)(Parameters...), std::initializer_list<Exact> extents, Given... given) {
    const auto at = [&](int axis) { return (unsigned)extents.begin()[axis].value; };
    const auto launch = [&](auto... values) {
      void* arguments[] = {(void*)&values...};
      return cudaLaunchKernel(kernel, dim3(at(0), at(1), at(2)), dim3(at(3), at(4), at(5)), arguments, 0, stream);
    };
    if (!status) status = launch((Parameters)given...);
  }
  cudaError_t status = cudaSuccess;

 private:
  cudaStream_t stream;
  std::vector<void*> buffers;
};
