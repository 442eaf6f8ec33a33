"""Sends what a log or totals recorded, so that each row counts once however files overlap."""
