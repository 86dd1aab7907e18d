//! Lists of cases. Each source of rows follows one index, where it can in the list's order, and stops at the page's end.

use serde::{Deserialize, Serialize};
use sqlx::{Postgres, QueryBuilder};

use super::{Session, StoreError, column};
use crate::calendar::Time;
use crate::case::{Case, CaseId, Reach, Term, reference_name};

/// Cases of one type, in some of its states, that one of the caller's grants opens.
#[derive(Clone)]
pub struct Scope {
    pub type_name: String,
    pub states: Vec<String>,
    pub reach: Reach,
}

#[derive(Clone)]
pub enum TermFilter {
    AnyOf(Vec<Term>),
    /// Of one field, both ends included.
    Between(Term, Term),
}

#[derive(Clone, Default)]
pub struct ListFilter {
    pub tenant: String,
    pub caller: String,
    pub scopes: Vec<Scope>,
    pub reference: Option<String>,
    pub terms: Vec<TermFilter>,
    pub closed: Option<bool>,
    /// With none inside: unassigned.
    pub assignee: Option<Option<String>>,
    pub needs_attention: Option<bool>,
    pub due_before: Option<Time>,
    pub created_after: Option<Time>,
    pub created_before: Option<Time>,
    pub sort: SortKey,
    pub descending: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum SortKey {
    #[default]
    Created,
    Updated,
    /// Cases without a date come last, in either direction.
    Due,
}

/// Where the previous page ended.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Position(Option<Time>, Time, CaseId);

impl Position {
    pub fn of(case: &Case, sort: SortKey) -> Self {
        let key = match sort {
            SortKey::Created => None,
            SortKey::Updated => Some(case.updated_at),
            SortKey::Due => case.due_at(),
        };
        Self(key, case.created_at, case.id)
    }

    /// A cursor that a caller made up can hold a time that the database cannot.
    pub fn is_plausible(&self) -> bool {
        self.0.iter().chain([&self.1]).all(|time| time.timestamp() > -30_000_000_000)
    }
}

type Sql = QueryBuilder<Postgres>;

enum Source<'a> {
    Reference(&'a str),
    Terms(&'a [Term]),
    Range(&'a Term, &'a Term),
    /// The filters name an index themselves.
    Filters,
    States,
    Creator,
}

impl Session {
    pub async fn list(
        &mut self,
        filter: &ListFilter,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Vec<Case>, StoreError> {
        let (beyond, direction) = if filter.descending { ("<", "desc") } else { (">", "asc") };
        // A segment is the rows with a sort key, or those without.
        let segments: &[(&str, &str)] = match filter.sort {
            SortKey::Created => &[("", "")],
            SortKey::Updated => &[("updated_at", "")],
            SortKey::Due if after.is_some_and(|after| after.0.is_none()) => &[("", " and due_at is null")],
            SortKey::Due => &[("due_at", " and due_at is not null"), ("", " and due_at is null")],
        };
        let order = |key: &str| {
            let columns = [key, "created_at", "id"].into_iter().filter(|column| !column.is_empty());
            let nulls = |column| if column == "key" { " nulls last" } else { "" };
            format!(
                " order by {}",
                columns.map(|column| format!("{column} {direction}{}", nulls(column))).collect::<Vec<_>>().join(", ")
            )
        };
        let mut sql = Sql::new("select c.* from (select * from (");
        for (index, (source, (key, condition))) in itertools::iproduct!(&filter.sources(), segments).enumerate() {
            sql.push(if index > 0 { " union " } else { "" });
            filter.push_source(&mut sql, source, if key.is_empty() { "null::timestamptz" } else { key });
            sql.push(condition);
            if let Some(Position(after_key, created_at, id)) = after.filter(|after| after.0.is_none() == key.is_empty())
            {
                sql.push(format_args!(
                    " and ({key}{}created_at, id) {beyond} (",
                    if key.is_empty() { "" } else { ", " }
                ));
                after_key.map(|time| sql.push_bind(time).push(", "));
                sql.push_bind(created_at).push(", ").push_bind(id.0).push(")");
            }
            sql.push(order(key)).push(" limit ").push_bind(limit as i64).push(") found");
        }
        sql.push(") merged").push(order("key")).push(" limit ").push_bind(limit as i64);
        sql.push(") page, lateral (select * from cases where id = page.id limit 1) c").push(order("key"));
        self.fetch(sql.build()).await
    }

    pub async fn count(&mut self, filter: &ListFilter) -> Result<i64, StoreError> {
        if filter.is_tallied() {
            let mut sql = Sql::new("select coalesce(sum(cases), 0)::bigint from ");
            filter
                .push_states(&mut sql, &Reach::Every)
                .push(" as wanted(type, state), lateral (select cases from case_tallies");
            filter.push_filters(
                sql.push(" where type = wanted.type and state = wanted.state and tenant = ").push_bind(&filter.tenant),
            );
            return self.count_of(sql.push(") found").build()).await;
        }
        let mut sql = Sql::new("select count(*) from (");
        for (index, source) in filter.sources().iter().enumerate() {
            filter.push_source(sql.push(if index > 0 { " union " } else { "" }), source, "null");
            sql.push(") found");
        }
        self.count_of(sql.push(") merged").build()).await
    }
}

impl ListFilter {
    /// Whether it asks for nothing but what the tallies go by.
    fn is_tallied(&self) -> bool {
        let times = [self.due_before, self.created_after, self.created_before];
        self.scopes.iter().all(|scope| scope.reach == Reach::Every)
            && (self.reference.is_none() && self.terms.is_empty() && self.assignee.is_none())
            && times.iter().all(Option::is_none)
    }

    /// One that is selective if there is one; else one for each way in which the caller sees cases.
    fn sources(&self) -> Vec<Source<'_>> {
        let exact = self
            .terms
            .iter()
            .find_map(|filter| if let TermFilter::AnyOf(terms) = filter { Some(Source::Terms(terms)) } else { None });
        let range = self.terms.iter().find_map(|filter| {
            if let TermFilter::Between(low, high) = filter { Some(Source::Range(low, high)) } else { None }
        });
        let indexed =
            (matches!(self.assignee, Some(Some(_))) || self.needs_attention == Some(true)).then_some(Source::Filters);
        if let Some(selective) = self.reference.as_deref().map(Source::Reference).or(exact).or(indexed).or(range) {
            return vec![selective];
        }
        let conditional = self
            .scopes
            .iter()
            .filter_map(|scope| if let Reach::Where(all) = &scope.reach { all.first() } else { None });
        let creator = self.scopes.iter().any(|scope| scope.reach == Reach::Created).then_some(Source::Creator);
        [Source::States].into_iter().chain(creator).chain(conditional.map(|terms| Source::Terms(terms))).collect()
    }

    /// Leaves a subquery open, for its order and limit.
    fn push_source(&self, sql: &mut Sql, source: &Source, key: &str) {
        const OF_CASE: &str =
            "lateral (select tenant, type, state, closed, assignee, needs_attention, created_by, due_at, updated_at
                                        from cases where id = t.case_id limit 1) c";
        sql.push("select found.* from ");
        match source {
            Source::Terms(terms) => push_terms(sql, terms).push(" as wanted(field, key), lateral "),
            Source::States => self.push_states(sql, &Reach::Every).push(" as wanted(type, state), lateral "),
            _ => sql,
        };
        sql.push(format_args!("(select id, created_at, {key} as key from "));
        match source {
            Source::Reference(reference) => {
                let names = column(&self.scopes, |scope| reference_name(&scope.type_name, reference));
                sql.push("(select c.* from case_names n, lateral (select * from cases where id = n.case_id limit 1) c where n.tenant = ");
                sql.push_bind(&self.tenant).push(" and n.name = any(").push_bind(names).push(")) c where true")
            }
            Source::Terms(_) => {
                sql.push(format_args!(
                    "(select t.case_id as id, t.created_at, c.* from case_terms t, {OF_CASE} where t.tenant = "
                ));
                sql.push_bind(&self.tenant).push(" and t.field = wanted.field and t.key = wanted.key) c where true")
            }
            Source::Range(low, high) => {
                sql.push("(select t.case_id as id, t.created_at, c.* from (select distinct case_id, created_at from case_terms where tenant = ");
                push_range(sql.push_bind(&self.tenant).push(" and "), low, high)
                    .push(format_args!(") t, {OF_CASE}) c where true"))
            }
            Source::Filters => sql.push("cases c where true"),
            Source::States => sql.push("cases c where type = wanted.type and state = wanted.state"),
            Source::Creator => sql.push("cases c where created_by = ").push_bind(&self.caller),
        };
        self.push_filters(sql.push(" and tenant = ").push_bind(&self.tenant));
        if !matches!(source, Source::States) {
            self.push_visibility(sql);
        }
    }

    fn push_filters(&self, sql: &mut Sql) {
        let flag = |column: &str, wanted: bool| format!(" and {}{column}", if wanted { "" } else { "not " });
        // `is true` keeps the planner off the index of open cases, which is in no list's order.
        self.closed.map(|wanted| sql.push(format_args!(" and (closed = {wanted}) is true")));
        self.needs_attention.map(|wanted| sql.push(flag("needs_attention", wanted)));
        match &self.assignee {
            Some(Some(id)) => sql.push(" and assignee = ").push_bind(id),
            Some(None) => sql.push(" and assignee is null"),
            None => sql,
        };
        self.due_before.map(|time| sql.push(" and due_at < ").push_bind(time));
        self.created_after.map(|time| sql.push(" and created_at > ").push_bind(time));
        self.created_before.map(|time| sql.push(" and created_at < ").push_bind(time));
        self.terms.iter().for_each(|filter| push_has(sql.push(" and "), filter));
    }

    /// `is true` keeps this a filter, where it could have become a join that leaves the source's index.
    fn push_visibility(&self, sql: &mut Sql) {
        self.push_states(sql.push(" and ((type, state) in (select * from "), &Reach::Every);
        sql.push(") or created_by = ").push_bind(&self.caller).push(" and (type, state) in (select * from ");
        self.push_states(sql, &Reach::Created).push(")");
        for scope in &self.scopes {
            if let Reach::Where(conditions) = &scope.reach {
                sql.push(" or type = ")
                    .push_bind(&scope.type_name)
                    .push(" and state = any(")
                    .push_bind(&scope.states)
                    .push(")");
                conditions.iter().for_each(|terms| push_has(sql.push(" and "), &TermFilter::AnyOf(terms.clone())));
            }
        }
        sql.push(") is true");
    }

    fn push_states<'s>(&self, sql: &'s mut Sql, reach: &Reach) -> &'s mut Sql {
        let scopes = self.scopes.iter().filter(|scope| scope.reach == *reach);
        let (types, states): (Vec<&str>, Vec<&str>) = scopes
            .flat_map(|scope| scope.states.iter().map(|state| (scope.type_name.as_str(), state.as_str())))
            .unzip();
        sql.push("unnest(").push_bind(types).push(", ").push_bind(states).push(")")
    }
}

fn push_terms<'s>(sql: &'s mut Sql, terms: &[Term]) -> &'s mut Sql {
    sql.push("unnest(")
        .push_bind(column(terms, |term| &*term.field))
        .push(", ")
        .push_bind(column(terms, |term| &*term.key))
        .push(")")
}

fn push_range<'s>(sql: &'s mut Sql, low: &Term, high: &Term) -> &'s mut Sql {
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
        TermFilter::AnyOf(terms) => push_terms(sql.push("((field, key) in (select * from "), terms).push(")) is true"),
        TermFilter::Between(low, high) => push_range(sql, low, high),
    };
    sql.push(" limit 1)");
}
