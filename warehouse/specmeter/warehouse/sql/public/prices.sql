select *
from memory.prices
