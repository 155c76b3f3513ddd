"""Translating with a trained model or its export."""
