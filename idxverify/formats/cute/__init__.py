"""CuTe's layouts, as it prints them."""
