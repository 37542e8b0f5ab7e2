select *
from stored_assignments()
