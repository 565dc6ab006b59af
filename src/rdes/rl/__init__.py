"""The MDP of demonstration selection, and the agents that learn it."""
