"""Where outdoor photos come from: Open Images, Places365 and the user's own."""
