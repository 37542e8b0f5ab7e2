select *
from work.prices
