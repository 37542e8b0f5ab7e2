select *
from memory.assignments
