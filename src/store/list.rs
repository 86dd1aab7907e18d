//! Lists of cases. Each source of rows follows one index in the list's order, and stops at the page's end.

use sqlx::{Postgres, QueryBuilder};

use super::{Session, StoreError};
use crate::calendar::Time;
use crate::case::{Case, CaseId, Sight};

/// A type that the caller can see, and the states to look in.
pub struct TypeScope {
    pub name: String,
    pub states: Vec<String>,
    pub sight: Sight,
}

pub struct ListFilter<'a> {
    pub tenant: &'a str,
    pub caller: &'a str,
    pub types: Vec<TypeScope>,
    /// The reference, as a name within each type.
    pub names: Option<Vec<String>>,
    pub descending: bool,
}

/// Where the previous page ended.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Position(pub Time, pub CaseId);

type Sql = QueryBuilder<Postgres>;

impl Session {
    pub async fn list(
        &mut self,
        filter: &ListFilter<'_>,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Vec<Case>, StoreError> {
        let (beyond, order) = if filter.descending {
            ("<", " order by created_at desc, id desc")
        } else {
            (">", " order by created_at, id")
        };
        let mut sql = Sql::new("select * from cases where id = any(array(select id from (");
        filter.push_sources(&mut sql, |sql| {
            if let Some(Position(time, id)) = after {
                sql.push(format_args!(" and (created_at, id) {beyond} ("))
                    .push_bind(time)
                    .push(", ")
                    .push_bind(id.0)
                    .push(")");
            }
            sql.push(order).push(" limit ").push_bind(limit as i64);
        });
        sql.push(") found").push(order).push(" limit ").push_bind(limit as i64).push("))").push(order);
        self.fetch(sql.build()).await
    }

    pub async fn count(&mut self, filter: &ListFilter<'_>) -> Result<i64, StoreError> {
        let mut sql = Sql::new("select count(*) from (");
        filter.push_sources(&mut sql, |_| {});
        let counts: Vec<(i64,)> = self.fetch(sql.push(") found").build()).await?;
        Ok(counts.first().map_or(0, |(count,)| *count))
    }
}

impl ListFilter<'_> {
    fn push_sources(&self, sql: &mut Sql, finish: impl Fn(&mut Sql)) {
        if let Some(names) = &self.names {
            sql.push("select id, created_at from (select c.* from case_names n, lateral (select * from cases where id = n.case_id limit 1) c");
            sql.push(" where n.tenant = ")
                .push_bind(self.tenant)
                .push(" and n.name = any(")
                .push_bind(names)
                .push(")) named");
            sql.push(" where ((type, state) in (select * from ");
            self.push_states(sql, Sight::All);
            sql.push(") or ");
            self.push_is_own(sql);
            sql.push(")");
            return finish(sql);
        }
        sql.push("select c.* from ");
        self.push_states(sql, Sight::All);
        sql.push(", lateral (select id, created_at from cases where type = s.type and state = s.state and tenant = ")
            .push_bind(self.tenant);
        finish(sql);
        sql.push(") c");
        if self.types.iter().any(|scope| scope.sight == Sight::Own) {
            sql.push(" union all (select id, created_at from cases where tenant = ")
                .push_bind(self.tenant)
                .push(" and ");
            self.push_is_own(sql);
            finish(sql);
            sql.push(")");
        }
    }

    fn push_is_own(&self, sql: &mut Sql) {
        // `is true` keeps this a filter on the creator's index, where it could have become a join on the states'.
        sql.push("created_by = ").push_bind(self.caller).push(" and ((type, state) in (select * from ");
        self.push_states(sql, Sight::Own);
        sql.push(")) is true");
    }

    fn push_states(&self, sql: &mut Sql, sight: Sight) {
        let scopes = self.types.iter().filter(|scope| scope.sight == sight);
        let (types, states): (Vec<&str>, Vec<&str>) =
            scopes.flat_map(|scope| scope.states.iter().map(|state| (scope.name.as_str(), state.as_str()))).unzip();
        sql.push("unnest(").push_bind(types).push("::text[], ").push_bind(states).push("::text[]) as s(type, state)");
    }
}
