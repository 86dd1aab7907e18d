//! Careful callers: each repeats a request under its key, on any instance, until it has an answer, and keeps that.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::system::{INSTANCES, System};

/// Peers answer this applicant promptly, and with yes.
pub const PROBE: &str = "probe";
const PATIENCE: Duration = Duration::from_secs(4);

pub struct Told {
    /// Also the request's correlation id, by which the history knows it.
    pub key: String,
    pub case: Option<Uuid>,
    pub is_accepted: bool,
    /// The state and version that a first answer gave.
    pub became: Option<(String, i64)>,
    pub was_in_doubt: bool,
}

pub struct Callers {
    client: reqwest::Client,
    urls: Vec<String>,
    /// An officer's, and two managers'.
    tokens: Vec<String>,
    pub told: Mutex<Vec<Told>>,
    /// Each try that got an error or no answer: when it was under way, and what it got.
    pub errors: Mutex<Vec<(Range<Instant>, String)>>,
}

pub fn client() -> anyhow::Result<reqwest::Client> {
    casework::peers::new_client(PATIENCE, casework::peers::Trust::Nobody)
}

impl Callers {
    pub fn new(system: &System) -> anyhow::Result<Self> {
        let token = |(id, role)| system.token(id, &[role], None);
        let tokens = [("olga", "officer"), ("max", "manager"), ("mia", "manager")].map(token);
        let urls = system.urls();
        Ok(Self {
            client: client()?,
            urls,
            tokens: tokens.into_iter().collect::<Result<_, _>>()?,
            told: Mutex::default(),
            errors: Mutex::default(),
        })
    }

    pub async fn keep_working(
        self: Arc<Self>,
        seed: u64,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let mut random = StdRng::seed_from_u64(seed);
        while !stop.is_cancelled() {
            let case = self
                .open(&format!("applicant-{}", random.random_range(0..1000)), None)
                .await?;
            loop {
                let (state, rival) = (self.state(case, None).await?, random.random_range(0..20));
                let (who, action, input) = match state.as_str() {
                    "active" | "rejected" | "withdrawn" => break,
                    "approval_requires_review" if random.random_bool(0.3) => {
                        (1, "actions/reject", json!({"reason": "No"}))
                    }
                    state => next_step(state),
                };
                // Someone else acts at the same moment, mostly through another instance.
                let (rivals_action, rivals_input) = match rival {
                    0 => ("actions/withdraw", json!({})),
                    1..5 if who == 1 => (action, input.clone()),
                    _ => ("notes", json!({"text": "Looked at it"})),
                };
                tokio::try_join!(
                    self.act(case, who, action, input, None),
                    self.act(case, 2, rivals_action, rivals_input, None)
                )?;
                tokio::time::sleep(Duration::from_millis(random.random_range(0..100))).await;
            }
        }
        Ok(())
    }

    /// One licence from start to end, through this instance alone.
    pub async fn probe(&self, instance: usize) -> anyhow::Result<()> {
        let case = self.open(PROBE, Some(instance)).await?;
        loop {
            match self.state(case, Some(instance)).await?.as_str() {
                "active" => return Ok(()),
                "rejected" | "withdrawn" => bail!("the probe {case} has failed"),
                "waiting_eligibility" | "payment_pending" | "activating" => {}
                state => {
                    let (who, action, input) = next_step(state);
                    self.act(case, who, action, input, Some(instance)).await?;
                }
            }
        }
    }

    async fn open(&self, applicant: &str, instance: Option<usize>) -> anyhow::Result<Uuid> {
        let data = json!({"applicantId": applicant, "activity": "bakery", "floorArea": 80});
        let case = self
            .command("/v1/cases/licence", 0, json!({"data": data}), instance)
            .await?;
        case.ok_or_else(|| anyhow::anyhow!("a new licence was refused"))
    }

    async fn act(
        &self,
        case: Uuid,
        who: usize,
        action: &str,
        input: Value,
        instance: Option<usize>,
    ) -> anyhow::Result<()> {
        self.command(
            &format!("/v1/cases/licence/{case}/{action}"),
            who,
            input,
            instance,
        )
        .await
        .map(drop)
    }

    /// A command on a licence, which is kept for the audit.
    async fn command(
        &self,
        path: &str,
        who: usize,
        body: Value,
        instance: Option<usize>,
    ) -> anyhow::Result<Option<Uuid>> {
        let told = self.send(path, who, body, instance).await?;
        let case = told.case;
        self.told.lock().push(told);
        Ok(case)
    }

    pub async fn send(
        &self,
        path: &str,
        who: usize,
        body: Value,
        instance: Option<usize>,
    ) -> anyhow::Result<Told> {
        let key = Uuid::new_v4().to_string();
        let request = |url: &str| {
            let request = self
                .client
                .post(format!("{url}{path}"))
                .bearer_auth(&self.tokens[who])
                .json(&body);
            request
                .header("idempotency-key", &key)
                .header("x-correlation-id", &key)
        };
        let (answer, was_in_doubt) = self.insist(instance, request).await?;
        let (case, is_accepted) = (&answer["case"], answer["accepted"] == true);
        ensure!(
            is_accepted || answer["status"] == 409,
            "{path} got {answer}"
        );
        let became = case["state"]
            .as_str()
            .map(str::to_owned)
            .zip(case["version"].as_i64())
            .filter(|_| !was_in_doubt);
        let case = serde_json::from_value(case["id"].clone())?;
        Ok(Told {
            key,
            case,
            is_accepted,
            became,
            was_in_doubt,
        })
    }

    async fn state(&self, case: Uuid, instance: Option<usize>) -> anyhow::Result<String> {
        let request = |url: &str| {
            self.client
                .get(format!("{url}/v1/cases/licence/{case}/status"))
                .bearer_auth(&self.tokens[0])
                .header("prefer", "wait=1")
        };
        let (answer, _) = self.insist(instance, request).await?;
        answer["case"]["state"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| anyhow::anyhow!("{case} is lost: {answer}"))
    }

    /// Gives the answer, and whether it took more than one try.
    async fn insist(
        &self,
        instance: Option<usize>,
        request: impl Fn(&str) -> reqwest::RequestBuilder,
    ) -> anyhow::Result<(Value, bool)> {
        let mut is_repeat = false;
        loop {
            let url = &self.urls[instance.unwrap_or_else(|| rand::random_range(0..INSTANCES))];
            let answer = async {
                request(url)
                    .timeout(PATIENCE)
                    .send()
                    .await?
                    .json::<Value>()
                    .await
            };
            let started = Instant::now();
            let error = match answer.await {
                Ok(answer) if answer["retryable"] != true => return Ok((answer, is_repeat)),
                Ok(problem) => problem.to_string(),
                Err(error) => format!("{:#}", anyhow::Error::from(error)),
            };
            self.errors.lock().push((started..Instant::now(), error));
            is_repeat = true;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Who does what to move a licence on.
fn next_step(state: &str) -> (usize, &'static str, Value) {
    match state {
        "manual_review" => (1, "actions/clear", json!({})),
        "under_review" => (0, "actions/recommend", json!({})),
        "recommended" => (1, "actions/approve", json!({})),
        "approval_requires_review" => (1, "actions/retry_payment", json!({})),
        _ => (0, "notes", json!({"text": "Still waiting"})),
    }
}
