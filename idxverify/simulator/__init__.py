"""Running the loop IR on the CPU."""
