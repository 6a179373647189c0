"""Pure decisions about an array's tasks."""
