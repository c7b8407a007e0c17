"""Learners. Each encodes a batch once and hands the latents to its objectives."""
