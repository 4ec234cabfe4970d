"""Context-based reasoning: hierarchies of contexts, and the rules that fill them."""
