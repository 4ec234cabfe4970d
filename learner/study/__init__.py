"""A study of several drivers: the papers' experiments, with calibrated IDM as the engineered agent."""
