"""Scratch code: on a confined copy of the kernel where that works, and otherwise in the kernel, once approved."""
