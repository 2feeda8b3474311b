"""What the other packages share: losses, specs, errors and the means to write kernels."""
