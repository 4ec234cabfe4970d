"""Genetic context learning (Fernlund and others, 2006): genetic programming within CxBR."""
