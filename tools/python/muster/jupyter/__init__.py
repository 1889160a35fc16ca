"""Jupyter cells as distributed jobs: a cell magic for IPython, and a kernel that takes the cells of Ciao."""
