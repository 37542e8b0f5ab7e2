-- The bridge for each day, model and token kind. Each cause needs its evidence,
-- and `unexplained_usd` takes what is left, so a row always adds up.
with

-- The sides are compared no finer than the charges are itemised.
dated as (
    select
        *,
        line_type = 'usage' and billed_usd is not null as is_charge,
        if(bool_or(spans_days and line_type = 'usage') over account_month, month, day) as period
    from bill_sides
    window account_month as (partition by month, provider, account)
),

grained as (
    select
        *,
        line_type = 'usage' and coalesce(
            bool_or(model_key is not null) filter (is_charge)
                over (partition by month, provider, account, period),
            true
        ) as has_models,
        coalesce(
            bool_or(token_kind is not null) filter (is_charge)
                over (partition by month, provider, account, period, model_key),
            true
        ) as has_kinds
    from dated
),

keyed as (
    select
        *,
        case when has_models then model_key end as cell_model,
        case when has_models and has_kinds then token_kind end as cell_kind,
        concat_ws('|', month, provider, account, period, line_type, plan, cell_model, cell_kind)
            as cell
    from grained
),

-- Where a cost file counts tokens too, the usage file would repeat them.
facts as (
    select
        *,
        side = 'metered' as is_ours,
        is_charge and billed_usd <> 0 and not coalesce(
            bool_or(tokens > 0) filter (side <> 'metered') over account_cell, false
        ) as is_uncounted,
        side = 'usage' and not bool_or(is_charge) over account_cell as is_uncharged
    from keyed
    window account_cell as (partition by cell, own_account)
    qualify not (side = 'usage' and count(tokens) filter (side = 'cost') over account_cell > 0)
),

cells as (
    select
        cell,
        month,
        provider,
        account,
        period as day,
        line_type,
        plan,
        cell_model,
        cell_kind as token_kind,
        any_value(time_zone) as time_zone,
        if(count(distinct currency) > 1, 'USD', min(currency)) as currency,
        if(count(distinct facts.currency) > 1, sum(billed_usd), sum(amount)) as amount,
        case
            when cell_model is not null then coalesce(min(model) filter (not is_ours), min(model))
        end as model,
        list(distinct {'day': facts.day, 'account': own_account, 'model': facts.model})
            filter (is_ours) as metered_as,
        coalesce(sum(tokens) filter (is_ours), 0) as ours,
        coalesce(sum(tokens) filter (is_ours and value_usd is null), 0) as unpriced_tokens,
        case when not bool_or(is_uncounted) then sum(tokens) filter (not is_ours) end as theirs,
        sum(tokens) filter (is_ours and token_kind = 'cache_read') as our_reads,
        sum(tokens) filter (is_ours and token_kind <> 'output') as our_input,
        sum(tokens) filter (not is_ours and token_kind = 'cache_read') as their_reads,
        sum(tokens) filter (not is_ours and token_kind <> 'output') as their_input,
        coalesce(sum(value_usd) filter (is_ours), 0) as metered_usd,
        case
            when theirs is not null
                and bool_and(list_rate is not null) filter (not is_ours and tokens > 0)
                then sum(value_usd) filter (not is_ours)
        end as valued,
        coalesce(sum(own_usd) filter (not is_ours), sum(own_usd)) as agreed,
        coalesce(sum(value_usd) filter (is_uncharged), 0) as uncharged,
        min(list_rate) filter (not is_ours) as their_low,
        max(list_rate) filter (not is_ours) as their_high,
        min(list_rate) filter (is_ours) as our_low,
        max(list_rate) filter (is_ours) as our_high,
        count(billed_usd) > 0 as is_billed,
        count(stated_usd) > 0 as states_list,
        coalesce(sum(billed_usd), 0) as billed,
        coalesce(sum(coalesce(stated_usd, billed_usd)), 0) as listed,
        0.000001 + cast(coalesce(sum(rounding_usd), 0) as decimal(28, 12)) * 0.5 as slack,
        -- Calls show a long-context cliff that a bill's bands may not, unless it was not charged.
        bool_or(is_past_cliff and is_ours) and not bool_or(is_past_cliff and not is_ours)
        and not (is_billed and coalesce(listed <= valued + slack, false)) as hides_cliff
    from facts
    group by cell, month, provider, account, period, line_type, plan, cell_model, cell_kind
),

-- A file without list amounts still shows a discount if most of a model's charges are one round
-- fraction of list and none is at list. Without counts, a half may be calls metered twice.
fractions as (
    select
        *,
        case
            when line_type = 'usage' and billed > 0 and not (states_list or hides_cliff is true)
                then nullif(if(theirs is null, metered_usd, valued - uncharged), 0)
        end as at_list,
        round(200 * median(billed / at_list) over model_month) / 200 as fraction,
        abs(billed - fraction * at_list) <= slack as is_at_fraction
    from cells
    window model_month as (partition by month, provider, account, cell_model)
),

grossed as (
    select
        * replace (
            case
                when markup = 1 then listed
                when is_at_fraction then at_list
                else cast(billed * markup as decimal(28, 9))
            end as listed,
            cast(slack * markup as decimal(28, 12)) as slack,
            states_list or markup > 1 as states_list
        )
    from (
        select
            *,
            if(
                line_type = 'usage' and not states_list and fraction > 0 and fraction < 1
                and (theirs is null or is_at_fraction)
                and (theirs is not null or fraction <> 0.5)
                and count(*) filter (is_at_fraction and billed < at_list - slack) over model_month
                > greatest(1, count(at_list) over model_month / 2)
                and not bool_or(not is_at_fraction and abs(billed - at_list) <= slack)
                    over model_month,
                1 / fraction,
                1
            ) as markup
        from fractions
        window model_month as (partition by month, provider, account, cell_model)
    )
),

-- One-hour writes that were metered as five-minute ones: the same tokens at another rate.
shifted as (
    select
        *,
        coalesce(their_high, our_high) as rate,
        coalesce(theirs, try_cast(listed / nullif(rate, 0) as bigint)) - ours as excess,
        greatest(0, least(
            coalesce(max(excess) filter (token_kind = 'cache_write_long') over model_day, 0),
            coalesce(max(-excess) filter (token_kind = 'cache_write') over model_day, 0)
        )) * case token_kind when 'cache_write_long' then 1 when 'cache_write' then -1 else 0 end
            as moved,
        coalesce(cast(moved as decimal(19, 0)) * rate, 0) as moved_usd,
        sum(ours) over model_day as ours_of_model,
        sum(ours) over (partition by month, provider, account, day) as ours_of_day
    from grossed
    window model_day as (partition by month, provider, account, day, cell_model)
),

gaps as (
    select
        *,
        cast(theirs - ours - moved as decimal(19, 0)) as token_gap,
        metered_usd + moved_usd as base,
        if(hides_cliff and token_gap >= 0, base + token_gap * their_low, valued) as value,
        listed - base as gap,
        if(moved = 0, slack, 3 * slack) as leeway,
        ours + moved = 0 and case
            when cell_model is null then ours_of_day = 0
            else token_kind is not null or ours_of_model = 0
        end as is_unseen
    from shifted
),

-- A workspace or key is silent if the gap is mostly just its usage, and never less.
senders as (
    select
        cell,
        unnest(['workspace ' || workspace, 'key ' || api_key]) as sender,
        side,
        tokens,
        coalesce(stated_usd, billed_usd) as usd
    from facts
    where not is_ours and line_type = 'usage'
),

silences as (
    select
        cell,
        sender,
        sum(tokens) as sender_tokens,
        sum(usd) * markup as sender_usd,
        is_unseen or coalesce(sender_tokens = token_gap, abs(sender_usd - gap) <= leeway) as fits,
        coalesce(sender_tokens < token_gap, sender_usd < gap) as falls_short
    from senders
    inner join gaps using (cell)
    where sender is not null and (tokens > 0 or (usd > 0 and theirs is null))
    group by month, provider, account, cell, sender, is_unseen, token_gap, gap, leeway, markup
    window own as (partition by month, provider, account, sender)
    qualify fits and bool_and(fits or falls_short) over own
        and count(*) filter (fits and not is_unseen) over own
        >= 2 * count(*) filter (not fits) over own
),

evidence as (
    select
        *,
        coalesce(value - uncharged, case when ours > 0 then base end) as expected,
        line_type = 'usage' and expected > 0 and billed > 0 as is_comparable,
        -- A discount shows as the user's own rate, or as one fraction of list in every charge.
        is_comparable and not states_list and (
            (abs(billed - agreed) <= leeway and agreed < coalesce(valued, expected) - leeway)
            or (
                count(*) filter (is_comparable) over alike > 1
                and max((billed - leeway) / expected) filter (is_comparable) over alike
                <= min((billed + leeway) / expected) filter (is_comparable) over alike
                and sum(billed + leeway - expected) filter (is_comparable) over alike < 0
                and (value is not null or abs(2 * billed - expected) > 2 * leeway)
            )
        ) as is_discounted,
        -- Without counts, days that agree before and after show that the rate is right.
        day between min(day) filter (base > leeway and abs(gap) <= leeway) over same_rate
        and max(day) filter (base > leeway and abs(gap) <= leeway) over same_rate as is_rate_proven
    from gaps
    left join (select cell, max(sender) as silent_sender from silences group by cell) using (cell)
    window
        alike as (partition by month, provider, account, cell_model, if(value is null, month, day)),
        same_rate as (partition by month, provider, account, cell_model, token_kind)
),

caused as (
    select
        *,
        case
            when line_type <> 'usage' then 0
            when token_gap > 0 and value is not null
                then least(greatest(value - base, token_gap * their_low), token_gap * their_high)
            when token_gap > 0 and ours = 0 then listed
            when token_gap > 0 then 0.000001 * cast(
                cast(listed * 1000000 as hugeint) * cast(token_gap as hugeint) // theirs
                as decimal(28, 0)
            )
            when theirs is not null then 0
            when is_unseen then gap
            when gap > leeway and (silent_sender is not null or is_rate_proven) then gap
            else 0
        end as unmetered,
        case
            when not is_billed then -base - unmetered
            when token_gap < 0 and our_low is not null then least(
                greatest(coalesce(value, listed) - base, token_gap * our_high, -base),
                greatest(token_gap * our_low, -base)
            )
            when theirs is null and gap < -leeway and is_rate_proven and not is_discounted then gap
            else 0
        end - if(is_billed and value is not null, uncharged, 0) as unbilled,
        case
            when line_type = 'discount' then billed
            when is_discounted then billed - expected
            when line_type in ('usage', 'tool_fee') then billed - listed
            else 0
        end as discount,
        case
            when line_type = 'usage' then billed - discount - base - unmetered - unbilled else 0
        end as rest,
        case
            when abs(rest) <= leeway and unpriced_tokens = 0 then 'rounding'
            when theirs is not null or unpriced_tokens > 0 then 'rate'
            else 'unexplained'
        end as rest_is
    from evidence
)

select
    month,
    provider,
    account,
    day,
    line_type,
    plan,
    model,
    token_kind,
    cast(ours as bigint) as metered_tokens,
    cast(theirs as bigint) as billed_tokens,
    cast(our_input as bigint) as metered_input_tokens,
    cast(their_input as bigint) as billed_input_tokens,
    cast(our_reads as bigint) as metered_read_tokens,
    cast(their_reads as bigint) as billed_read_tokens,
    cast(moved as bigint) as moved_tokens,
    cast(unpriced_tokens as bigint) as unpriced_tokens,
    cast(metered_usd as decimal(38, 18)) as metered_usd,
    cast(unmetered as decimal(38, 18)) as unmetered_usage_usd,
    cast(unbilled as decimal(38, 18)) as unbilled_usage_usd,
    cast(moved_usd + if(rest_is = 'rate', rest, 0) as decimal(38, 18)) as rate_difference_usd,
    cast(discount as decimal(38, 18)) as discount_usd,
    if(line_type = 'tool_fee' and is_billed, listed - base, 0) as tool_fees_usd,
    if(line_type = 'fixed_fee', billed, 0) as fixed_fees_usd,
    if(line_type = 'credit', billed, 0) as credits_usd,
    if(line_type = 'tax', billed, 0) as tax_usd,
    cast(
        if(line_type = 'rounding', billed, if(rest_is = 'rounding', rest, 0)) as decimal(38, 18)
    ) as rounding_usd,
    cast(if(rest_is = 'unexplained', rest, 0) as decimal(38, 18)) as unexplained_usd,
    billed as billed_usd,
    amount,
    currency,
    silent_sender,
    time_zone,
    metered_as
from caused
