"""Reading what a depth camera saved: pairing colour with depth, and depth files in any unit."""
