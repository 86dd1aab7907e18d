//! Chooses the index that a list reads. PostgreSQL cannot, because casework's statements are planned
//! once, without their values.

use itertools::Itertools;
use sqlx::AssertSqlSafe;

use super::conditions::{push_range, push_terms};
use super::{ListFilter, SortKey, Sql, TermFilter};
use crate::calendar::Time;
use crate::case::{CaseId, GrantScope, SearchTerm, Visibility, reference_key};
use crate::store::{Session, StoreError, column};

/// With fewer matches than this, reading them all is quick.
const FEW_MATCHES: i64 = 2000;
/// A range with no more keys than this is read key by key, each in the order of creation.
const FEW_KEYS: usize = 16;
/// Enough for a date field with a key for each day of twenty years.
const MAX_SKIPPED_KEYS: usize = 7500;

pub(super) enum Source {
    Reference(String),
    Terms(Vec<SearchTerm>),
    Range(SearchTerm, SearchTerm),
    Numbers,
    Among(Vec<CaseId>),
    /// Every value of a field, in their order.
    SortField(String),
    NeedingAttention,
    Assigned,
    States,
    Creator(String),
}

pub(super) struct AccessPath {
    pub sources: Vec<Source>,
    /// The source has many rows, and cannot give them in the list's order.
    pub needs_sorting: bool,
}

impl Session {
    pub(super) async fn access_path(
        &mut self,
        filter: &ListFilter,
    ) -> Result<AccessPath, StoreError> {
        let mut rarest: Option<(i64, Source)> = None;
        for term in filter.terms.iter().filter(|_| filter.reference.is_none()) {
            if rarest
                .as_ref()
                .is_none_or(|(matches, _)| *matches == FEW_MATCHES)
            {
                let estimate = self.estimate_matches(filter, term).await?;
                let cost = |(matches, source): &(i64, Source)| {
                    (*matches, matches!(source, Source::Range(..)))
                };
                rarest = rarest.into_iter().chain([estimate]).min_by_key(cost);
            }
        }
        Ok(
            match rarest
                .filter(|(matches, _)| *matches < FEW_MATCHES || filter.narrow_source().is_none())
            {
                Some((matches, source)) => {
                    let is_in_order =
                        filter.sort == SortKey::Created && matches!(source, Source::Terms(_));
                    let numbered = (!filter.numbers.is_empty()).then_some(Source::Numbers);
                    AccessPath {
                        sources: [source].into_iter().chain(numbered).collect(),
                        needs_sorting: matches == FEW_MATCHES && !is_in_order,
                    }
                }
                None => AccessPath {
                    sources: filter.plain_sources(),
                    needs_sorting: false,
                },
            },
        )
    }

    /// Estimates a filter's selectivity by counting its matches, up to `FEW_MATCHES`.
    async fn estimate_matches(
        &mut self,
        list: &ListFilter,
        filter: &TermFilter,
    ) -> Result<(i64, Source), StoreError> {
        let mut sql = Sql::new("select count(*) from (select from ");
        let source = match filter {
            TermFilter::AnyOf(terms) => Source::Terms(terms.clone()),
            TermFilter::Between(low, high) | TermFilter::Word(low, high) => {
                match self.heads_between(list, low, high, FEW_KEYS).await? {
                    Some(heads) => Source::Terms(heads.into_iter().map(|(term, _)| term).collect()),
                    None => Source::Range(low.clone(), high.clone()),
                }
            }
        };
        match filter {
            TermFilter::AnyOf(terms) => push_terms(&mut sql, terms)
                .push(" as w(field, key), case_terms t where t.field = w.field and t.key = w.key"),
            TermFilter::Between(low, high) | TermFilter::Word(low, high) => {
                push_range(sql.push("case_terms where "), low, high)
            }
        };
        sql.push(" and tenant = ")
            .push_bind(&list.tenant)
            .push(" limit ")
            .push_bind(FEW_MATCHES)
            .push(") matches");
        Ok((self.count_of(sql.build()).await?, source))
    }

    /// A skip scan over the keys in a range. It gives each with the date of its first case in the list's direction.
    /// Nothing if there are more than `most`.
    async fn heads_between(
        &mut self,
        filter: &ListFilter,
        low: &SearchTerm,
        high: &SearchTerm,
        most: usize,
    ) -> Result<Option<Vec<(SearchTerm, Time)>>, StoreError> {
        let (direction, onward) = (
            filter.direction(),
            if filter.descending {
                "key >= $3 and key < h.key"
            } else {
                "key > h.key and key <= $4"
            },
        );
        let first = |range| {
            format!(
                "(select key, created_at from case_terms where tenant = $1 and field = $2 and {range} order by 1 {direction}, 2 {direction} limit 1)"
            )
        };
        let sql = format!(
            "with recursive heads as ({} union all select next.* from heads h, lateral {} next) select * from heads limit $5 + 1",
            first("key between $3 and $4"),
            first(onward),
        );
        let query = sqlx::query(AssertSqlSafe(sql))
            .bind(&filter.tenant)
            .bind(&low.field)
            .bind(&low.key)
            .bind(&high.key)
            .bind(most as i64);
        let heads: Vec<(String, Time)> = self.fetch(query).await?;
        Ok((heads.len() <= most).then(|| {
            heads
                .into_iter()
                .map(|(key, at)| {
                    (
                        SearchTerm {
                            field: low.field.clone(),
                            key,
                        },
                        at,
                    )
                })
                .collect()
        }))
    }

    /// Narrows a range to the keys that can be on the first page of a list in the order of creation:
    /// those whose first cases come first. This pays for a field that follows the cases' age, such as a
    /// date of receipt.
    pub(super) async fn narrow_to_start(
        &mut self,
        filter: &ListFilter,
        source: &Source,
        limit: usize,
    ) -> Result<Option<(ListFilter, Source)>, StoreError> {
        let (Source::Range(low, high), SortKey::Created) = (source, &filter.sort) else {
            return Ok(None);
        };
        let Some(mut heads) = self
            .heads_between(filter, low, high, MAX_SKIPPED_KEYS)
            .await?
        else {
            return Ok(None);
        };
        heads.sort_by_key(|(_, at)| {
            if filter.descending {
                -at.timestamp_micros()
            } else {
                at.timestamp_micros()
            }
        });
        let mut narrowed = filter.clone();
        match heads.get(limit).map(|(_, at)| *at) {
            Some(end) if filter.descending => {
                narrowed.created_after = filter.created_after.max(Some(end))
            }
            Some(end) => {
                narrowed.created_before =
                    Some(filter.created_before.map_or(end, |before| before.min(end)))
            }
            None => {}
        }
        let ends = heads
            .into_iter()
            .take(limit)
            .map(|(term, _)| term)
            .minmax()
            .into_option();
        Ok(ends.map(|(low, high)| (narrowed, Source::Range(low, high))))
    }
}

impl ListFilter {
    /// For a list of all cases by a data field: the source that has them in that order.
    pub(super) fn sources_in_order(
        &self,
        sources: &[Source],
        key: Option<&str>,
    ) -> Option<Vec<Source>> {
        let is_wide = sources
            .iter()
            .any(|source| matches!(source, Source::States))
            && self
                .scopes
                .iter()
                .any(|scope| scope.grant == GrantScope::Every);
        match &self.sort {
            SortKey::Data(field) if is_wide && key.is_some() => {
                Some(vec![Source::SortField(field.clone())])
            }
            _ => None,
        }
    }

    /// Selects the columns that filters and orders use, where they are not simply those of the table.
    fn push_computed_columns(&self, sql: &mut Sql, source: &Source) {
        sql.push("select id, created_at, tenant, type, state, closed, closed_at, assignee, needs_attention, created_by, progress, ");
        // Cases that are found by their state are those that the caller sees in full.
        if self.uses_own_times() && !matches!(source, Source::States) {
            self.push_own_times(sql);
        } else {
            sql.push("updated_at, due_at");
        }
        if let Source::SortField(_) = source {
            sql.push(", sort_key");
        } else if let SortKey::Data(field) = &self.sort {
            sql.push(", (select min(key) from case_terms where case_id = c.id and field = ")
                .push_bind(field)
                .push(") as sort_key");
        }
    }

    fn narrow_source(&self) -> Option<Source> {
        let assigned = matches!(self.assignee, Some(Some(_))).then_some(Source::Assigned);
        let flagged = (self.needs_attention == Some(true)).then_some(Source::NeedingAttention);
        self.reference
            .clone()
            .map(Source::Reference)
            .or(self.among.clone().map(Source::Among))
            .or(self.created_by.clone().map(Source::Creator))
            .or(flagged)
            .or(assigned)
    }

    /// The sources that use no search term: a narrow one if a filter has its own index, and otherwise
    /// one for each way in which the caller sees cases.
    pub(super) fn plain_sources(&self) -> Vec<Source> {
        let conditional = self.scopes.iter().filter_map(|scope| {
            if let GrantScope::Where(all) = &scope.grant {
                // The terms of `when: tasked` come last, and fewer cases have those.
                all.last()
            } else {
                None
            }
        });
        let creator = self
            .scopes
            .iter()
            .any(|scope| scope.grant == GrantScope::Created)
            .then(|| Source::Creator(self.caller.clone()));
        let wide = [Source::States]
            .into_iter()
            .chain(creator)
            .chain(conditional.cloned().map(Source::Terms));
        self.narrow_source()
            .map_or_else(|| wide.collect(), |narrow| vec![narrow])
    }

    /// Leaves a subquery open, for its order and limit.
    pub(super) fn push_source(&self, sql: &mut Sql, source: &Source, key: Option<&str>) {
        const OF_CASE: &str = "lateral (select tenant, type, state, closed, assignee, needs_attention, created_by, due_at, updated_at, closed_at, progress from case_snapshots where id = t.case_id limit 1) c";
        // A case can have several of the terms.
        sql.push(match source {
            Source::Terms(terms) if terms.len() > 1 => "select distinct found.* from ",
            _ => "select found.* from ",
        });
        match source {
            Source::Terms(terms) => push_terms(sql, terms).push(" as wanted(field, key), lateral "),
            Source::States => self
                .push_states(sql, Some(&GrantScope::Every))
                .push(" as wanted(type, state), lateral "),
            Source::Assigned => self
                .push_states(sql, None)
                .push(" as wanted(type, state), lateral "),
            _ => sql,
        };
        sql.push(format_args!(
            "(select id, created_at, {} as key from ",
            key.unwrap_or("null::timestamptz")
        ));
        let has_computed_columns = self.uses_own_times() || matches!(self.sort, SortKey::Data(_));
        if has_computed_columns {
            self.push_computed_columns(sql.push("("), source);
            sql.push(" from ");
        }
        match source {
            Source::Reference(reference) => {
                // The keys of private references begin with the shared one. An erased case has no reference left.
                let keys = self
                    .scopes
                    .iter()
                    .map(|scope| reference_key(&scope.type_name, reference));
                sql.push("(select c.* from unnest(")
                    .push_bind(keys.unique().collect_vec());
                sql.push(
                    ") as wanted(key), lateral (select case_id from case_names where tenant = ",
                )
                .push_bind(&self.tenant);
                sql.push(" and name between wanted.key and wanted.key || '~' offset 0) n,
                lateral (select * from case_snapshots where id = n.case_id limit 1) c) c where reference is not null")
            }
            Source::Terms(_) => {
                sql.push(format_args!(
                    "(select t.case_id as id, t.created_at, c.* from case_terms t, {OF_CASE} where t.tenant = "
                ));
                sql.push_bind(&self.tenant)
                    .push(" and t.field = wanted.field and t.key = wanted.key) c where true")
            }
            // Sorted first, so that in the order of creation only the page's cases are read.
            Source::Range(low, high) => {
                sql.push("(select t.case_id as id, t.created_at, c.* from (select distinct created_at, case_id from case_terms where tenant = ");
                push_range(sql.push_bind(&self.tenant).push(" and "), low, high);
                sql.push(format_args!(
                    " order by 1 {0}, 2 {0}) t, {OF_CASE}) c where true",
                    self.direction()
                ))
            }
            Source::Among(ids) => {
                sql.push("(select c.* from unnest(")
                    .push_bind(column(ids, |id| id.0));
                sql.push(") as wanted(id), lateral (select * from case_snapshots where id = wanted.id limit 1) c) c where true")
            }
            Source::Numbers => {
                self.push_numbered(sql.push("case_snapshots c where id = any(array("));
                sql.push("))")
            }
            Source::SortField(field) => {
                sql.push(format_args!("(select t.case_id as id, t.created_at, t.key as sort_key, c.* from case_terms t, {OF_CASE} where t.tenant = "));
                sql.push_bind(&self.tenant)
                    .push(" and t.field = ")
                    .push_bind(field);
                sql.push(" and (t.key = (select min(key) from case_terms where case_id = t.case_id and field = t.field)) is true) c where true")
            }
            Source::NeedingAttention => sql.push("case_snapshots c where true"),
            Source::States | Source::Assigned => {
                sql.push("case_snapshots c where type = wanted.type and state = wanted.state")
            }
            Source::Creator(creator) => sql
                .push("case_snapshots c where created_by = ")
                .push_bind(creator),
        };
        if has_computed_columns {
            sql.push(") c where true");
        }
        self.push_filters(sql);
        match source {
            Source::States => {
                // Without this, a state with millions of cases and no due date would be read to its end.
                if let Some(time) = self.due_before {
                    sql.push(" and (select min(due_at) from case_snapshots where type = wanted.type and state = wanted.state and tenant = ");
                    sql.push_bind(&self.tenant).push(") < ").push_bind(time);
                }
            }
            // With no further condition, the index alone answers.
            Source::Assigned if self.sees_every_case() => {}
            _ => self.push_visibility(sql.push(" and "), Visibility::Own),
        }
    }
}
