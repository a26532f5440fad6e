"""Reading the source of a Triton kernel, for one launch, as a Program. Nothing of it is run."""
