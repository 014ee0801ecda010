"""DeepSSM: the shape model, and the correction that it gives the agents."""
