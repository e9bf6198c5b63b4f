# The scenarios that define what a plan means.
python -B ../shared/cases/run.py
