"""Situation tests: does a prediction change when only a sensitive attribute does?"""
