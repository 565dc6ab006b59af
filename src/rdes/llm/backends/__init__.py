"""The ways to reach an LLM: transformers, OpenAI-compatible servers, vLLM and Ray."""
