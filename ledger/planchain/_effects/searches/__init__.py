"""Which names beneath a folder a search reaches, by its own filters.

A filter may take more than the real program would, and never less. What is not understood narrows nothing.
"""
