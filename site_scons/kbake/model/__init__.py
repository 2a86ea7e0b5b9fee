"""Solvers, target IDs and expressions: what the planner and the reader share."""
