"""Derived formulas to Python source."""
