"""One HTTP exchange, inside a deadline and a size cap. Shared by the clients and the suite."""
