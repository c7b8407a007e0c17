"""Experience replay that stores each frame once. Nothing here imports TensorFlow."""
