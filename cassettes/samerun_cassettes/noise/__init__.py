"""Noise is what an unchanged agent sends anew on each run. This is the one way of finding it, and its rules.

A divergence's remedy, `lint` and `learn` all ask `finder`. They differ only in the evidence that they have.
"""
