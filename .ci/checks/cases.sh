# The scenarios that define what a plan means.
python -B ../shared/cases/run.py ../shared/cases/*.yaml ../shared/cases/next/{defaults,commands,tasks}.yaml
