"""Users' tables in and out, and writes that are whole or not at all."""
