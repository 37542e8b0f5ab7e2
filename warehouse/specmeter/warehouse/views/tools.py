"""Rankings of the tools in `work.query("tools", ...)`."""

_NAME = "concat_ws(': ', mcp_server, tool)"


def carrying_costs(tools: str, most: int = 7) -> str:
    """SQL for the `most` dearest tools to carry, and the rest as "other"."""
    return f"""
        select if(place > {most}, 'other', name) as tool, sum(carried_usd) as carried_usd,
            place > {most} as is_folded
        from (
            select {_NAME} as name, carried_usd,
                row_number() over (order by carried_usd desc, name) as place
            from ({tools})
            where carried_usd > 0
        )
        group by all
        order by min(place)
    """


def overhead_ratios(tools: str, most: int = 8) -> str:
    """SQL for the highest ratios that a bar can show, which an infinite one is not."""
    return f"""
        select {_NAME} as tool, overhead_ratio
        from ({tools})
        where isfinite(overhead_ratio)
        order by overhead_ratio desc, tool
        limit {most}
    """
