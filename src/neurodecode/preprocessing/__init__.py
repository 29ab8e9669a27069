"""Cleaning of runs, stability of voxels, and neighbourhoods."""
