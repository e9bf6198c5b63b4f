# The shared scenarios again: on PostgreSQL, and through HTTP on both stores.
if [ -d ../shared/cases ]; then
    python tests/http_api/cases_everywhere.py ../shared/cases
else
    echo "cases-everywhere: skipped, because ../shared/cases is absent"
fi
