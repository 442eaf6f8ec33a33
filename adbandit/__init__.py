"""Joins the producer, the optimizer and monitoring into one application."""
