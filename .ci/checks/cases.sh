# The scenarios that define what a plan means: on SQLite, then on PostgreSQL and through HTTP on both stores.
cases=(../shared/cases/*.yaml ../shared/cases/next/{defaults,commands,tasks,fleet}.yaml)
python -B ../shared/cases/run.py "${cases[@]}"
python -B tests/http_api/cases_everywhere.py ../shared/cases/run.py "${cases[@]}"
