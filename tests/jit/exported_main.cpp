// Calls the exported `layer(x, weight, eps)` and compares with a loop. Its arguments are rows,
// columns and the distance between rows; NORMS says which of the test's two layers it is.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "layer.h"

static void* on_device(const std::vector<float>& values) {
  void* at;
  cudaMalloc(&at, 4 * values.size());
  cudaMemcpy(at, values.data(), 4 * values.size(), cudaMemcpyDefault);
  return at;
}

int main(int, char** given) {
  const int64_t m = atoll(given[1]), n = atoll(given[2]), strides[] = {atoll(given[3]), 1};
  std::vector<float> x(m * strides[0] + 1), weight(n + 1), out(m * n + 1);
  for (size_t k = 0; k < x.size(); ++k) x[k] = std::sin(k);
  for (size_t k = 0; k < weight.size(); ++k) weight[k] = std::cos(k);
  void* result = on_device(out);
  if (layer(m, n, on_device(x), strides, on_device(weight), nullptr, 0.25, result, nullptr)) return puts("refused"), 0;
  cudaMemcpy(out.data(), result, 4 * out.size(), cudaMemcpyDefault);
  for (int64_t row = 0; row < m; ++row) {
    const float* at = &x[row * strides[0]];
    double squares = 0;
    for (int64_t k = 0; k < n; ++k) squares += at[k] * at[k];
    const double scale = NORMS ? 1 / std::sqrt(squares / n + 0.25) : 1.25 / n;
    for (int64_t k = 0; k < n; ++k)
      if (!(std::abs(out[row * n + k] - at[k] * scale * weight[k]) < 1e-5)) return puts("wrong"), 0;
  }
  return puts("right"), 0;
}
