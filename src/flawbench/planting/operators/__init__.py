"""Mutation operators that plant flaws in code and prose without a model."""
