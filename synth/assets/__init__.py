"""What scenes are made of: parts, shapes, materials, textures, lights and distractors."""
