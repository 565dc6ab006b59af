"""Fast forward passes for a local model: packing, token tries and int8."""
