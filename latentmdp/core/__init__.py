"""Pure tensor maths. Functions return one value per batch row."""
