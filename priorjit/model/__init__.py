"""Syntax trees to a graph of draws and derived values, and the graph to steps."""
