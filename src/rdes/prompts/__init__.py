"""A prompt in parts, and its plain and chat forms."""
