"""The tests' vocabulary: a world, and in it editors, agents and a model."""
