//! The scenarios' `InMemoryCase`, with shorthands for the tests of the rules.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use casework::calendar::{Exact, Time};
use casework::case::*;
use casework::config::{Config, Mistakes, YamlFile};
use casework::definition::{CaseType, Definition};
use casework::expr::JsonText;
use casework::message::{CaseEnvelope, Delivery, read};
use casework::telemetry::Trace;
use serde_json::{Value, json};
use uuid::Uuid;

pub fn config_json(stub: &str) -> Value {
    let mut config: Value = YamlFile::new("", include_str!("../../../examples/casework.yaml"))
        .parse()
        .unwrap();
    for peer in ["registry", "adviser", "parties", "regulator"] {
        config["peers"][peer] =
            json!({"url": format!("{stub}/{peer}"), "deadline": "10s", "connect_timeout": "10s"});
    }
    config
}

pub fn config() -> Config {
    Config::from_file(&YamlFile::new(
        "casework.yaml",
        &config_json("http://127.0.0.1:9").to_string(),
    ))
    .unwrap()
}

/// The stubs may take long on a busy machine, and so may every action that names its gates on a line of their own.
pub fn with_patient_gates(text: &str) -> String {
    let line = |line: &str| match line
        .split_once("gates: [")
        .filter(|(indent, _)| indent.trim().is_empty())
    {
        Some((indent, _)) if !text.contains("budget: 10s") => {
            format!("{indent}budget: 10s\n{line}")
        }
        _ => line.into(),
    };
    text.split_inclusive('\n')
        .filter(|line| line.trim() != "budget: 800ms")
        .map(line)
        .collect()
}

pub fn definition(text: &str) -> Result<Definition, Mistakes> {
    Definition::from_file(
        YamlFile::new("type.yaml", &with_patient_gates(text)),
        &config(),
    )
}

pub fn case_type(text: &str) -> Result<Arc<CaseType>, Mistakes> {
    Ok(definition(text)?.case_type)
}

#[derive(Clone)]
pub struct World {
    driver: InMemoryCase,
    pub config: Arc<Config>,
    pub are_gates_down: bool,
}

impl Deref for World {
    type Target = InMemoryCase;

    fn deref(&self) -> &InMemoryCase {
        &self.driver
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut InMemoryCase {
        &mut self.driver
    }
}

impl World {
    pub fn unopened(case_type: Arc<CaseType>) -> Self {
        let now = "2027-01-04T09:00:00Z".parse().unwrap();
        Self {
            driver: InMemoryCase::new(case_type, "X-1".into(), "applicant", now),
            config: Arc::new(config()),
            are_gates_down: false,
        }
    }

    pub fn open(text: &str, data: Value) -> Self {
        let mut world = Self::unopened(case_type(text).unwrap());
        world.act_with("applicant", "create", data).unwrap();
        world
    }

    /// The actor's id is also their role, up to a `-`.
    pub fn command(who: &str, action: &str, input: Value) -> Input {
        Self::verb(who, Verb::Action(action.into()), input)
    }

    pub fn verb(who: &str, verb: Verb, input: Value) -> Input {
        let roles = vec![who.split('-').next().unwrap().into()];
        let actor = Actor {
            id: who.into(),
            tenant: DEFAULT_TENANT.into(),
            roles,
            claims: json!({}),
            is_operating: who == "operator",
            languages: Vec::new(),
        };
        Input::Command(Command::new(&Arc::new(actor), verb, input, &Trace::fresh()))
    }

    pub fn operate(&mut self, intervention: Intervention) -> Result<(), Refusal> {
        self.apply(&Self::verb(
            "operator",
            Verb::Operate(intervention, "a test".into()),
            json!({}),
        ))
        .map(drop)
    }

    /// What came of the call that is under way for this step.
    pub fn end_call(&mut self, step: &str, outcome: CallOutcome) {
        let operation = self.attempt(step).operation;
        let dispatch = &self
            .requests
            .iter()
            .rfind(|request| request.operation == operation)
            .unwrap()
            .dispatch;
        self.apply(&Input::CallResult(CallResult {
            operation,
            call: dispatch.id,
            tries: dispatch.tries,
            outcome,
            trace: Trace::fresh(),
        }))
        .unwrap();
    }

    /// Every gate passes, unless they are down.
    pub fn apply(&mut self, input: &Input) -> Result<Option<Disposition>, Refusal> {
        let answer = if self.are_gates_down {
            Answer::Unavailable("down".into())
        } else {
            let body = json!({"active": false, "limit": 1e9, "ok": true, "registered": true, "allowed": true});
            Answer::Body(Arc::new(body))
        };
        let gates = self.case_type.gates.keys();
        self.driver.gates = gates.map(|gate| (gate.clone(), answer.clone())).collect();
        let applied = self.driver.apply(input).unwrap();
        applied.refusal.map_or(Ok(applied.disposition), Err)
    }

    pub fn act(&mut self, who: &str, action: &str) -> Result<(), Refusal> {
        self.act_with(who, action, json!({}))
    }

    pub fn act_with(&mut self, who: &str, action: &str, input: Value) -> Result<(), Refusal> {
        self.apply(&Self::command(who, action, input)).map(drop)
    }

    pub fn event(&self, peer: &str, kind: &str, more: Value) -> Input {
        let mut event = json!({"specversion": "1.0", "id": Uuid::new_v4(), "source": format!("/{peer}"), "type": kind, "data": {}});
        json_patch::merge(&mut event, &more);
        let delivery = Delivery {
            body: event.to_string().into(),
            ..Delivery::default()
        };
        Input::Event(
            read(&delivery, InboxId(Uuid::now_v7()), &self.config)
                .unwrap()
                .into(),
            None,
        )
    }

    /// A message from another case, as the inbox would hand it over.
    pub fn message(&self, sender: &OtherCase, purpose: Purpose, data: &Value) -> Input {
        let message = CaseMessage {
            id: MessageId(Uuid::now_v7()),
            to: self.case.id,
            purpose,
            data: JsonText::of(data),
            trace: Trace::fresh(),
        };
        let (envelope, data) = CaseEnvelope::wrap(message, sender, &self.case.tenant, self.now);
        Input::Event(
            envelope
                .event(InboxId(envelope.id.0), data.as_str().as_bytes())
                .into(),
            None,
        )
    }

    pub fn hear(&mut self, peer: &str, kind: &str, more: Value) -> MessageStatus {
        self.apply(&self.event(peer, kind, more))
            .unwrap()
            .unwrap()
            .status
    }

    pub fn wait(&mut self, duration: &str) {
        self.wait_until(
            Exact::try_from(duration.to_owned())
                .unwrap()
                .after(self.now),
        );
    }

    pub fn wait_until(&mut self, end: Time) {
        self.driver.wait_until(end).unwrap();
    }

    pub fn attempt(&self, step: &str) -> Attempt {
        self.case.latest_attempts()[step].clone()
    }

    pub fn facts(&self) -> Vec<&Fact> {
        self.history
            .iter()
            .flat_map(|entry| &entry.content.facts)
            .collect()
    }

    pub fn fact_types(&self) -> Vec<&str> {
        self.facts().iter().map(|fact| fact.kind.as_str()).collect()
    }
}
