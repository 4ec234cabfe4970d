"""The world as data: scenario files, lanes, routes and signals."""
