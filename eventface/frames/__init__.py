"""The frame branch: steady face crops by correlating deconvnet response maps (Hsu et al.)."""
