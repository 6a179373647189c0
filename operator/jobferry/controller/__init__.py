"""The reconcilers, which compare each object with what is known and write its status."""
