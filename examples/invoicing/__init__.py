"""A FastAPI and SQLAlchemy service that sends invoices, with limits for each tenant.

cd examples
QUEUETY_DATABASE_URL=sqlite+aiosqlite:///invoicing.db uvicorn invoicing.api:api
curl localhost:8000/tenants/acme/invoices --json '{"to": "a@example.com", "total": "9.50"}'
curl localhost:8000/tenants/acme/invoices/1
pytest invoicing

For Postgres, use a postgresql+asyncpg:// URL.
"""
