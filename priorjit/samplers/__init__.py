"""Adapters for samplers."""
