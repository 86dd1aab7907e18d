//! The table that `casework failures` prints: what each operation depends on, and what happens without it.

use itertools::Itertools;

use crate::calendar::{Exact, Period};
use crate::config::Config;
use crate::definition::{
    Action, CREATE, CaseType, DEFAULT_RESENDS, Definition, Direction, FIRST_DEFAULT_RESEND, Leg,
    LegKind, Outcomes,
};

const HEADER: &str = "| Operation | Dependency | Criticality | Deadline | Retries | Fallback |\n|---|---|---|---|---|---|\n";

/// One cell for each column of `HEADER`.
type Row = [String; 6];

pub fn failure_table(config: &Config, definitions: &[Definition]) -> String {
    let database = time(config.limits.database_timeout);
    let tries = config.limits.publish_tries;
    let shared = [
        [
            "every command and read",
            "PostgreSQL",
            "critical",
            &database,
            "none",
            "503; `outcome_unknown` if a commit's answer was lost",
        ],
        [
            "publishing",
            "RabbitMQ",
            "deferrable",
            "none",
            &format!("without end in an outage; {tries} if refused"),
            "messages wait in the outbox",
        ],
        [
            "consuming",
            "RabbitMQ",
            "deferrable",
            "none",
            "reconnects without end",
            "messages wait in the queue",
        ],
    ];
    let shared = shared.map(|row| row.map(str::to_owned));
    let mut shared = Vec::from(shared);
    for (name, webhook) in &config.webhooks {
        let row = [
            "webhook",
            name,
            "deferrable",
            &time(webhook.deadline),
            "without end, with backoff",
            "its facts wait",
        ];
        shared.push(row.map(str::to_owned));
    }
    let mut sections = vec![section("Every case type", shared)];
    for Definition { case_type, .. } in definitions {
        let rows = rows(config, case_type);
        if !rows.is_empty() {
            sections.push(section(&case_type.name, rows));
        }
    }
    sections.join("\n")
}

fn section(title: &str, rows: Vec<Row>) -> String {
    let line = |row: &Row| {
        format!(
            "| {} |\n",
            row.iter().map(|cell| cell.replace('|', "\\|")).join(" | ")
        )
    };
    format!("## {title}\n\n{HEADER}{}", rows.iter().map(line).join(""))
}

fn rows(config: &Config, case_type: &CaseType) -> Vec<Row> {
    let call = |operation: String, peer: &str, criticality: &str, fallback: String| {
        let settings = config.peers.get(peer).cloned().unwrap_or_default();
        let retries = format!(
            "up to {}, within {}% of calls",
            settings.attempts.get() - 1,
            (settings.retry_budget.0 * 100.0).round()
        );
        [
            operation,
            peer.into(),
            criticality.into(),
            time(settings.deadline()),
            retries,
            fallback,
        ]
    };
    let mut rows = Vec::new();
    let actions = case_type
        .actions
        .iter()
        .map(|(name, action)| (&**name, action));
    for (name, action) in case_type
        .create
        .iter()
        .map(|create| (CREATE, create))
        .chain(actions)
    {
        for (gate_name, gate) in action
            .gates
            .iter()
            .filter_map(|gate| case_type.gates.get_key_value(gate))
        {
            let operation = format!(
                "`{name}` (budget {}), gate `{gate_name}`",
                time(action.budget)
            );
            let (criticality, fallback) = if gate.optional {
                ("optional", "skipped, on the record".into())
            } else {
                ("critical", without_gate(action))
            };
            rows.push(call(operation, &gate.peer, criticality, fallback));
        }
    }
    for (name, lookup) in &case_type.lookups {
        let fallback = "an earlier answer marked stale, or else left out, with `meta.partial`";
        rows.push(call(
            format!("`?include={name}`"),
            &lookup.peer,
            "optional",
            fallback.into(),
        ));
    }
    for (name, step) in &case_type.steps {
        let Some(as_peer_step) = step.as_peer_step() else {
            continue;
        };
        rows.extend(step.legs().map(|leg| {
            leg_row(
                case_type,
                name,
                step.child_type().unwrap_or(&as_peer_step.peer),
                leg,
                as_peer_step.resend_after(leg),
            )
        }));
    }
    for (kind, event) in &case_type.events {
        rows.push(
            [
                &format!("event `{kind}`"),
                event.sender(),
                "deferrable",
                "none",
                "the sender's",
                "the case waits",
            ]
            .map(str::to_owned),
        );
    }
    rows
}

fn without_gate(action: &Action) -> String {
    match &action.unavailable {
        Some(outcomes) => format!("{}; the answer is `degraded`", destination(outcomes)),
        None => "fails closed: 503, nothing changes".into(),
    }
}

fn leg_row(case_type: &CaseType, step: &str, peer: &str, leg: &Leg, resend: Option<Exact>) -> Row {
    let is_undo = leg.direction == Direction::Undo;
    let waiting = case_type
        .states
        .iter()
        .filter(|(_, state)| !is_undo && state.awaits.iter().any(|awaited| awaited == step));
    let mut limits = Vec::new();
    let mut fallbacks = Vec::new();
    let give_up = leg.give_up_limit(waiting.clone().next().is_some());
    for (name, state) in waiting {
        if let Some(timeout) = &state.timeout {
            limits.push(format!("{} in `{name}`", timeout.after));
            fallbacks.push(format!("at the timeout, {}", destination(&timeout.then)));
        }
        if give_up.is_some()
            && let Some(failed) = &state.failed
        {
            fallbacks.push(format!("on giving up, {}", destination(failed)));
        }
    }
    if let Some(limit) = give_up {
        limits.push(format!("gives up after {}", time(limit)));
    }
    if fallbacks.is_empty() {
        fallbacks.push(
            if give_up.is_some() {
                "the case needs attention"
            } else {
                "the case waits"
            }
            .into(),
        );
    }
    let retries = if let LegKind::Post {
        status: Some(_), ..
    } = leg.kind
    {
        "with backoff, asking `status` first".into()
    } else if matches!(leg.kind, LegKind::Open { .. } | LegKind::Action(_)) {
        "none needed: a case gets it through the database".into()
    } else if matches!(leg.kind, LegKind::Mail { .. }) {
        "with backoff, under one Message-ID".into()
    } else if leg.is_post() {
        "with backoff, under one idempotency key".into()
    } else if let Some(pause) = resend {
        format!("resent after {}, then with backoff", time(pause))
    } else {
        let first = time(FIRST_DEFAULT_RESEND);
        format!("resent after {first}, {DEFAULT_RESENDS} times with backoff")
    };
    let operation = format!("{} `{step}`", if is_undo { "undo of" } else { "step" });
    let limits = if limits.is_empty() {
        "none".into()
    } else {
        limits.join("; ")
    };
    [
        operation,
        peer.into(),
        "deferrable".into(),
        limits,
        retries,
        fallbacks.join("; "),
    ]
}

fn destination(outcomes: &Outcomes) -> String {
    let targets = outcomes
        .targets()
        .unique()
        .map(|state| format!("`{state}`"))
        .join(" or ");
    if targets.is_empty() {
        "stays in its state".into()
    } else {
        format!("goes to {targets}")
    }
}

fn time(length: Exact) -> String {
    Period::Exact(length).to_string()
}
