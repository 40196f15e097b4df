"""Timings and simulations. docs/performance.md has their current figures."""
