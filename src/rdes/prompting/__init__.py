"""From demonstrations to a prompt, and from a reply to a label."""
