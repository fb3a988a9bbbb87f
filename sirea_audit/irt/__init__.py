"""Beta-IRT."""
