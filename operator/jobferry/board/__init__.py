"""A read-only page about jobs, backends, schedules and usage, kept current by watches."""
