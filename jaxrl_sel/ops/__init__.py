"""Array operations in the forms that compile well. They know nothing of reinforcement learning."""
