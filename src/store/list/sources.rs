//! Which index a list is entered by. The planner cannot tell: its plans are made without the values.

use super::conditions::{push_range, push_terms};
use super::{ListFilter, SortKey, Sql, TermFilter};
use crate::case::{Reach, Term, reference_name};
use crate::store::{Session, StoreError, column};

/// With fewer matches than this, reading them all is quick.
const FEW_MATCHES: i64 = 2000;
/// A range with no more keys than this is read key by key, each in the order of creation.
const FEW_KEYS: usize = 16;

pub(super) enum Source {
    Reference(String),
    Terms(Vec<Term>),
    Range(Term, Term),
    NeedingAttention,
    Assigned,
    States,
    Creator,
}

pub(super) struct Entrance {
    pub sources: Vec<Source>,
    /// It has many rows, and cannot give them in the list's order.
    pub is_laborious: bool,
}

impl Session {
    pub(super) async fn entrance(&mut self, filter: &ListFilter) -> Result<Entrance, StoreError> {
        let mut rarest: Option<(i64, Source)> = None;
        for term in filter.terms.iter().filter(|_| filter.reference.is_none()) {
            if rarest.as_ref().is_none_or(|(matches, _)| *matches == FEW_MATCHES) {
                let sounded = self.sound(&filter.tenant, term).await?;
                let cost = |(matches, source): &(i64, Source)| (*matches, matches!(source, Source::Range(..)));
                rarest = rarest.into_iter().chain([sounded]).min_by_key(cost);
            }
        }
        Ok(match rarest.filter(|(matches, _)| *matches < FEW_MATCHES || filter.narrow_source().is_none()) {
            Some((matches, source)) => {
                let is_in_order = filter.sort == SortKey::Created && matches!(source, Source::Terms(_));
                Entrance { sources: vec![source], is_laborious: matches == FEW_MATCHES && !is_in_order }
            }
            None => Entrance { sources: filter.plain_sources(), is_laborious: false },
        })
    }

    /// Counts its matches, up to `FEW_MATCHES`.
    async fn sound(&mut self, tenant: &str, filter: &TermFilter) -> Result<(i64, Source), StoreError> {
        let mut sql = Sql::new("select count(*) from (select from ");
        let source = match filter {
            TermFilter::AnyOf(terms) => Source::Terms(terms.clone()),
            TermFilter::Between(low, high) => match self.keys_between(tenant, low, high).await? {
                terms if terms.len() <= FEW_KEYS => Source::Terms(terms),
                _ => Source::Range(low.clone(), high.clone()),
            },
        };
        match filter {
            TermFilter::AnyOf(terms) => push_terms(&mut sql, terms)
                .push(" as w(field, key), case_terms t where t.field = w.field and t.key = w.key"),
            TermFilter::Between(low, high) => push_range(sql.push("case_terms where "), low, high),
        };
        sql.push(" and tenant = ").push_bind(tenant).push(" limit ").push_bind(FEW_MATCHES).push(") matches");
        Ok((self.count_of(sql.build()).await?, source))
    }

    /// Hops from key to key, and stops at one more than `FEW_KEYS`.
    async fn keys_between(&mut self, tenant: &str, low: &Term, high: &Term) -> Result<Vec<Term>, StoreError> {
        let sql = "
            with recursive keys(key) as (
                select min(key) from case_terms where tenant = $1 and field = $2 and key between $3 and $4
                union all
                select (select min(key) from case_terms where tenant = $1 and field = $2 and key > keys.key and key <= $4)
                from keys where key is not null)
            select key from keys where key is not null limit $5 + 1";
        let query = sqlx::query(sql).bind(tenant).bind(&low.field).bind(&low.key).bind(&high.key).bind(FEW_KEYS as i64);
        Ok(self.fetch(query).await?.into_iter().map(|(key,)| Term { field: low.field.clone(), key }).collect())
    }
}

impl ListFilter {
    fn narrow_source(&self) -> Option<Source> {
        let assigned = matches!(self.assignee, Some(Some(_))).then_some(Source::Assigned);
        let flagged = (self.needs_attention == Some(true)).then_some(Source::NeedingAttention);
        self.reference.clone().map(Source::Reference).or(flagged).or(assigned)
    }

    /// Leaving the terms aside: a narrow one if there is one, else one for each way in which the caller sees cases.
    pub(super) fn plain_sources(&self) -> Vec<Source> {
        let conditional = self
            .scopes
            .iter()
            .filter_map(|scope| if let Reach::Where(all) = &scope.reach { all.first() } else { None });
        let creator = self.scopes.iter().any(|scope| scope.reach == Reach::Created).then_some(Source::Creator);
        let wide = [Source::States].into_iter().chain(creator).chain(conditional.cloned().map(Source::Terms));
        self.narrow_source().map_or_else(|| wide.collect(), |narrow| vec![narrow])
    }

    /// Leaves a subquery open, for its order and limit.
    pub(super) fn push_source(&self, sql: &mut Sql, source: &Source, key: Option<&str>) {
        const OF_CASE: &str =
            "lateral (select tenant, type, state, closed, assignee, needs_attention, created_by, due_at, updated_at
                      from cases where id = t.case_id limit 1) c";
        sql.push("select found.* from ");
        match source {
            Source::Terms(terms) => push_terms(sql, terms).push(" as wanted(field, key), lateral "),
            Source::States => self.push_states(sql, Some(&Reach::Every)).push(" as wanted(type, state), lateral "),
            Source::Assigned => self.push_states(sql, None).push(" as wanted(type, state), lateral "),
            _ => sql,
        };
        sql.push(format_args!("(select id, created_at, {} as key from ", key.unwrap_or("null::timestamptz")));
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
            // Sorted first, so that in the order of creation only the page's cases are read.
            Source::Range(low, high) => {
                sql.push("(select t.case_id as id, t.created_at, c.* from (select distinct created_at, case_id from case_terms where tenant = ");
                push_range(sql.push_bind(&self.tenant).push(" and "), low, high);
                sql.push(format_args!(" order by 1 {0}, 2 {0}) t, {OF_CASE}) c where true", self.direction()))
            }
            Source::NeedingAttention => sql.push("cases c where true"),
            Source::States | Source::Assigned => sql.push("cases c where type = wanted.type and state = wanted.state"),
            Source::Creator => sql.push("cases c where created_by = ").push_bind(&self.caller),
        };
        self.push_filters(sql);
        match (source, self.due_before) {
            // Or a state with millions of closed cases would be read to its end, to find none.
            (Source::States, Some(time)) => {
                sql.push(" and (select min(due_at) from cases where type = wanted.type and state = wanted.state and tenant = ");
                sql.push_bind(&self.tenant).push(") < ").push_bind(time);
            }
            (Source::States, None) => {}
            _ => self.push_visibility(sql),
        }
    }
}
