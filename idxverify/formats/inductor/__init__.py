"""Reading the output code of torch.compile: its wrapper and its Triton kernels. Nothing is run."""
