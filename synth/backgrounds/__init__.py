"""What lies behind the parts: procedural scenes, or crops of the user's frames and photos."""
