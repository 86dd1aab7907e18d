//! A list's filters, and what its caller may see, as conditions on the case `c`.

use itertools::Itertools;

use super::{ListFilter, Scope, Sql, TermFilter};
use crate::case::{GrantScope, SearchTerm, Visibility};
use crate::store::column;

impl ListFilter {
    pub(super) fn push_filters(&self, sql: &mut Sql) {
        sql.push(" and tenant = ").push_bind(&self.tenant);
        if let Some(wanted) = self.closed {
            // `is true` keeps the planner off the index of open cases, which is in no list's order.
            sql.push(format_args!(" and (closed = {wanted}) is true"));
        }
        // These are written out and not bound, so that the planner can see that a partial index fits.
        match self.needs_attention {
            Some(true) => sql.push(" and needs_attention"),
            Some(false) => sql.push(" and not needs_attention"),
            None => sql,
        };
        match &self.assignee {
            Some(Some(id)) => sql.push(" and assignee = ").push_bind(id),
            Some(None) => sql.push(" and assignee is null"),
            None => sql,
        };
        if let Some(teams) = &self.teams {
            let keys: Vec<String> = teams
                .iter()
                .map(|team| SearchTerm::team(team).key)
                .collect();
            sql.push(" and (select true from case_terms where case_id = c.id and field = ")
                .push_bind(SearchTerm::team("").field);
            sql.push(" and key <> all(")
                .push_bind(keys)
                .push(") limit 1) is null");
        }
        if let Some(term) = &self.without {
            push_has(sql.push(" and "), &TermFilter::AnyOf(vec![term.clone()]));
            sql.push(" is null");
        }
        if let Some(ids) = &self.among {
            // `is true` keeps this a filter, as in `push_visibility`.
            sql.push(" and (c.id in (select unnest(")
                .push_bind(column(ids, |id| id.0))
                .push("))) is true");
        }
        if let Some(creator) = &self.created_by {
            sql.push(" and created_by = ").push_bind(creator);
        }
        for (type_name, fingerprints) in &self.indexed_as {
            sql.push(" and (type <> ").push_bind(type_name);
            sql.push(" or progress->>'indexed_as' = any(")
                .push_bind(fingerprints)
                .push("))");
        }
        let times = [
            (" and due_at < ", self.due_before),
            (" and created_at > ", self.created_after),
            (" and created_at < ", self.created_before),
            (" and closed_at >= ", self.closed_after),
            (" and closed_at < ", self.closed_before),
        ];
        for (comparison, time) in times {
            if let Some(time) = time {
                sql.push(comparison).push_bind(time);
            }
        }
        self.push_term_filters(sql);
    }

    pub(super) fn push_term_filters(&self, sql: &mut Sql) {
        for filter in &self.terms {
            push_has(sql.push(" and ("), filter);
            if matches!(filter, TermFilter::Word(..)) && !self.numbers.is_empty() {
                self.push_numbered(sql.push(" or c.id = any(array("));
                sql.push("))");
            }
            sql.push(")");
        }
    }

    /// Selects the ids of the cases that have one of the `numbers`.
    pub(super) fn push_numbered(&self, sql: &mut Sql) {
        sql.push("select case_id from case_names where tenant = ")
            .push_bind(&self.tenant);
        sql.push(" and name = any(")
            .push_bind(&self.numbers)
            .push(")");
    }

    /// The condition that the caller sees the case, and at least this much of it.
    pub(super) fn push_visibility(&self, sql: &mut Sql, at_least: Visibility) {
        self.push_states(
            sql.push("((type, state) in (select * from "),
            Some(&GrantScope::Every),
        );
        sql.push(")");
        for scope in self
            .scopes
            .iter()
            .filter(|scope| scope.visibility >= at_least && scope.grant != GrantScope::Every)
        {
            self.push_scope(sql.push(" or "), scope);
        }
        // `is true` keeps this a filter. As a join, it could lead the planner off the source's index.
        sql.push(") is true");
    }

    /// The condition that a grant which is not for every case opens this one.
    fn push_scope(&self, sql: &mut Sql, scope: &Scope) {
        sql.push("type = ").push_bind(&scope.type_name);
        sql.push(" and state = any(")
            .push_bind(&scope.states)
            .push(")");
        if let GrantScope::Where(conditions) = &scope.grant {
            for terms in conditions {
                push_has(sql.push(" and "), &TermFilter::AnyOf(terms.clone()));
            }
        } else {
            sql.push(" and created_by = ").push_bind(&self.caller);
        }
    }

    /// The columns `updated_at` and `due_at` as the caller sees them. These are `Case::updated_at_for`
    /// and `Case::due_at_for` in SQL. No index has them, but an `own` caller has few cases.
    pub(super) fn push_own_times(&self, sql: &mut Sql) {
        self.push_visibility(sql.push("case when "), Visibility::All);
        sql.push(
" then updated_at else coalesce(greatest((progress->'own'->>'shared_at')::timestamptz, (
                select max((seen->>'at')::timestamptz) from json_array_elements(progress->'own'->'partly_seen') as seen
                where seen->>'person' = ",
).push_bind(&self.caller);
        for scope in self
            .scopes
            .iter()
            .filter(|scope| scope.visibility == Visibility::Own)
        {
            sql.push(" or (seen->'roles')::jsonb ? ")
                .push_bind(&scope.role);
            self.push_scope(sql.push(" and "), scope);
        }
        sql.push(")), updated_at) end as updated_at, ");
        self.push_visibility(sql.push("case when "), Visibility::All);
        sql.push(
            " then due_at else (
                select min((clock->'term'->>'due')::timestamptz) from json_each(progress->'clocks') as clocks(name, clock)
                where json_array_length(clock->'remaining') = 0 and clock->>'ended_at' is null
            ) end as due_at",
        );
    }

    /// The pairs of type and state in the scopes with this grant, or in all scopes.
    pub(super) fn push_states<'s>(
        &self,
        sql: &'s mut Sql,
        grant: Option<&GrantScope>,
    ) -> &'s mut Sql {
        let scopes = self
            .scopes
            .iter()
            .filter(|scope| grant.is_none_or(|grant| scope.grant == *grant));
        let (types, states): (Vec<&str>, Vec<&str>) = scopes
            .flat_map(|scope| {
                scope
                    .states
                    .iter()
                    .map(|state| (scope.type_name.as_str(), state.as_str()))
            })
            .unique()
            .unzip();
        sql.push("unnest(")
            .push_bind(types)
            .push(", ")
            .push_bind(states)
            .push(")")
    }
}

pub(super) fn push_terms<'s>(sql: &'s mut Sql, terms: &[SearchTerm]) -> &'s mut Sql {
    sql.push("unnest(")
        .push_bind(column(terms, |term| &*term.field))
        .push(", ")
        .push_bind(column(terms, |term| &*term.key))
        .push(")")
}

pub(super) fn push_range<'s>(sql: &'s mut Sql, low: &SearchTerm, high: &SearchTerm) -> &'s mut Sql {
    sql.push("field = ")
        .push_bind(&low.field)
        .push(" and key between ")
        .push_bind(&low.key)
        .push(" and ")
        .push_bind(&high.key)
}

fn push_has(sql: &mut Sql, filter: &TermFilter) {
    sql.push("(select true from case_terms where case_id = c.id and ");
    match filter {
        TermFilter::AnyOf(terms) => {
            push_terms(sql.push("((field, key) in (select * from "), terms).push(")) is true")
        }
        TermFilter::Between(low, high) | TermFilter::Word(low, high) => push_range(sql, low, high),
    };
    sql.push(" limit 1)");
}
