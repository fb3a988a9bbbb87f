"""Pieces of the audit files that the plugin's tests run."""

HEADER = """
import numpy as np
import pytest
from sirea_audit import *
from sirea_audit.data import example_dataset

def docked(stars):
    return lambda pairs: 3 + pairs["item_id"].str[1:].astype(int) / 500 - stars * (pairs["gender"] == "F")

def audit(sirea, **models):
    data = example_dataset(users=150, items=40)
    return sirea.situation_test(models, data, task=Rating(), flip=Flip("gender"))
"""
PASSING = """
def test_fair(sirea):
    assert_ability(audit(sirea, m=docked(0.01)), "m", at_least=0.95)
"""
