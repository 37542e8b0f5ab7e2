select *
from work.assignments
