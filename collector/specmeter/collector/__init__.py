"""Gets telemetry into the warehouse.

The contract: a request is acknowledged only once it is in the inbox, on disk; it leaves the
inbox only once it is queryable; and loading it again changes nothing.
"""
