"""Moved to optimizer.counts.dispersion."""

from optimizer.counts.dispersion import dispersion

__all__ = ["dispersion"]
