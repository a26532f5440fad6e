"""C and CUDA integer expressions, with the meaning that C++20 gives them on a 64-bit machine."""
