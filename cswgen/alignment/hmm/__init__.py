"""The built-in aligner: an HMM for each direction, trained to agree (Liang et al. 2006)."""
