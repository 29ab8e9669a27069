"""How work runs: chunks, workers, kernels and devices. It knows nothing of brains."""
