select *
from stored_prices()
