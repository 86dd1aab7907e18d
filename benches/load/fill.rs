//! Makes cases by the million: a varied few are imported, and SQL copies those under new ids, numbers and dates.

use std::fmt::Write;

use anyhow::ensure;
use chrono::{TimeDelta, Utc};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use crate::rig::Rig;

pub const APPLICANTS: usize = 50_000;
pub const OFFICERS: usize = 200;
pub const WORKS: [&str; 4] = ["new_build", "extension", "alteration", "demolition"];

/// One of about 3,000.
pub fn street() -> String {
    let syllables =
        ["al", "ber", "cor", "dun", "el", "fen", "gar", "hol", "ing", "kel", "lin", "mar", "nor", "os", "per"];
    (0..3).filter_map(|_| syllables.choose(&mut rand::rng()).copied()).collect()
}

/// Permits or building permits, in these states. Open ones are up to two weeks old, and closed ones up to eight years.
pub async fn import(rig: &Rig, case_type: &str, states: &[&str], is_open: bool, count: usize) -> anyhow::Result<()> {
    let (mut random, mut lines) = (rand::rng(), String::new());
    for _ in 0..count {
        let age =
            if is_open { random.random_range(86_400..1_200_000) } else { random.random_range(8_000_000..250_000_000) };
        let (created_at, applicant) =
            (Utc::now() - TimeDelta::seconds(age), format!("applicant{}", random.random_range(0..APPLICANTS)));
        let data = match case_type {
            "permit" => serde_json::from_str::<Value>(&crate::saga::application())?["data"].take(),
            _ => json!({
                "applicantId": applicant, "address": format!("{} Street {}", street(), random.random_range(1..200)),
                "works": WORKS.choose(&mut random), "receivedOn": created_at.date_naive(), "cost": random.random_range(1_000..900_000),
            }),
        };
        let assignee = random.random_bool(0.3).then(|| format!("officer{}", random.random_range(0..OFFICERS)));
        let case = json!({
            "reference": uuid::Uuid::new_v4(), "state": states.choose(&mut random), "createdBy": applicant, "assignee": assignee, "data": data,
            "createdAt": created_at, "updatedAt": created_at + TimeDelta::seconds(random.random_range(0..80_000)),
        });
        writeln!(lines, "{case}")?;
    }
    let job = rig.job(&format!("/v1/ops/imports?type={case_type}"), &lines).await?;
    ensure!(job["summary"] == json!({"imported": count}), "{job}");
    Ok(())
}

/// Adds copies of the cases: `times` is SQL for how many of each. The service must be stopped.
/// The copies of closed permits have no history, for the disk's sake.
pub async fn copy(rig: &Rig, times: &str) -> anyhow::Result<()> {
    let sql = format!(
        "set work_mem = '1GB'; set maintenance_work_mem = '1GB'; set jit = off;
        create temp table originals as select * from cases;
        create temp table copies as
        select original, (lpad(to_hex((extract(epoch from at) * 1000)::bigint), 12, '0') || '7' || left(md5(original::text || n), 19))::uuid as id,
            shift, at, n, has_history
        from (select id as original, n, type <> 'permit' or not closed as has_history, created_at,
                  random() * case when closed then interval '90 days' else interval '1 hour' end as shift
              from originals, generate_series(1, {times}) n) o, lateral (select created_at - shift as at) t
        order by at;
        analyze originals, copies;
        create temp table indexes as select indexrelid::regclass::text as name, indrelid::regclass::text as of_table, indisprimary, pg_get_indexdef(indexrelid) as definition
        from pg_index where indrelid::regclass::text in ('cases', 'case_names', 'case_terms', 'history');
        do $$ declare i record; begin for i in select * from indexes loop
            execute case when i.indisprimary then format('alter table %s drop constraint %s', i.of_table, i.name) else 'drop index ' || i.name end;
        end loop; end $$;

        insert into cases
        select c.id, at, updated_at - shift, wake_at, due_at, revision, version, type_version, closed, needs_attention,
            tenant, type, state, number || '.' || n, null, created_by, assignee, progress, data
        from copies c join originals o on o.id = original;
        insert into case_names select tenant, number || '.' || n, 1, c.id from copies c join originals o on o.id = original;
        insert into case_terms select c.id, at, tenant, field, key from copies c join case_terms on case_id = original;
        insert into history select c.id, sequence, is_note, entry from copies c join history on case_id = original where has_history;
        insert into case_tallies (tenant, type, state, closed, needs_attention, cases)
        select tenant, type, state, closed, needs_attention, sum({times}) from originals group by 1, 2, 3, 4, 5;

        do $$ declare i record; begin for i in select * from indexes loop
            execute i.definition;
            if i.indisprimary then execute format('alter table %s add primary key using index %s', i.of_table, i.name); end if;
        end loop; end $$;"
    );
    let mut connection = rig.database.acquire().await?.detach();
    for statements in [&sql, "vacuum analyze", "checkpoint"] {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await?;
    }
    Ok(())
}
