"""Tells three interleaved spirals apart."""
