"""The share of an object that must show for it to be a label. Training and exports ignore what shows less."""

MIN_VISIBLE = 0.12
GENERATED_MIN_VISIBLE = 0.3  # rewarding small pieces teaches a detector to report anything of a part's colour
