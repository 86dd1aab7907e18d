//! The licence's peers and a subscriber, with what they did and heard. The peers refuse, repeat themselves and dawdle.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use casework::broker::{Broker, Link, bind, declare_queue, quorum};
use casework::calendar::Time;
use casework::message::Exchange;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lapin::message::Delivery;
use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Confirmation};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::callers::PROBE;
use crate::system::TIMEOUT;

pub const REQUESTS: &str = "peers";
const FACTS: &str = "subscriber";
pub const FULL: &str = "full-subscriber";

#[derive(Deserialize)]
struct Message {
    id: Uuid,
    #[serde(rename = "type")]
    kind: String,
    subject: Uuid,
    time: Time,

    casesequence: Option<i64>,
    operationid: Option<Uuid>,
    data: Value,
}

#[derive(Default)]
pub struct Records {
    /// Each case's facts as they first came: `casesequence` and id.
    pub facts: HashMap<Uuid, Vec<(i64, Uuid)>>,
    pub repeated_facts: usize,
    /// By operation: its case, its peer, and whether its effect stands.
    pub effects: HashMap<Uuid, (Uuid, &'static str, bool)>,
    /// The replies that the broker has confirmed, and when last.
    pub confirmed: HashMap<String, Instant>,
    pub inbox_deletions: Vec<Instant>,
    /// The requests whose replies the broker had confirmed before their timeout: their case, and their time.
    pub answered_in_time: HashMap<(Uuid, Time), Instant>,
    /// The ids of the confirmed events that must each open a case.
    pub openings: Vec<String>,
    /// What was answered to each request; a repeat gets the same.
    answers: HashMap<Uuid, bool>,
    probes: HashSet<Uuid>,
}

#[derive(Clone)]
pub struct Peers {
    pub records: Arc<Mutex<Records>>,
    random: Arc<Mutex<StdRng>>,
    broker: Broker,
}

impl Peers {
    pub async fn start(broker: &Broker, seed: u64) -> anyhow::Result<Self> {
        let peers = Self {
            records: Arc::default(),
            random: Arc::new(Mutex::new(StdRng::seed_from_u64(seed))),
            broker: broker.clone(),
        };
        for queue in [FACTS, REQUESTS] {
            peers.subscribe(queue).await?;
            let peers = peers.clone();
            tokio::spawn(async move {
                loop {
                    let _ = peers.consume(queue).await;
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            });
        }
        Ok(peers)
    }

    pub async fn delete_queue(&self, queue: &str) -> anyhow::Result<()> {
        let link = self.broker.connect("fault").await?;
        link.channel
            .queue_delete(queue.into(), Default::default())
            .await?;
        Ok(())
    }

    pub async fn delete_inbox(&self) -> anyhow::Result<()> {
        self.delete_queue(self.broker.topology.inbox().as_str())
            .await?;
        self.records.lock().inbox_deletions.push(Instant::now());
        Ok(())
    }

    /// A queue that makes the broker refuse every fact.
    pub async fn add_full_subscriber(&self) -> anyhow::Result<()> {
        let link = self.broker.connect("fault").await?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-max-length".into(), AMQPValue::LongInt(0));
        arguments.insert(
            "x-overflow".into(),
            AMQPValue::LongString("reject-publish".into()),
        );
        declare_queue(&link.channel, &FULL.into(), arguments).await?;
        Ok(bind(
            &link.channel,
            &FULL.into(),
            self.broker.topology.exchange(Exchange::Events),
            "#",
        )
        .await?)
    }

    /// Sends events that open cases. Their type, their peer and their case type all have this name.
    pub async fn open_cases(&self, name: &str, count: usize) -> anyhow::Result<()> {
        let link = self.broker.connect("openings").await?;
        link.channel.confirm_select(Default::default()).await?;
        for _ in 0..count {
            let id = Uuid::new_v4().to_string();
            let event =
                json!({"specversion": "1.0", "id": id, "source": format!("/{name}"), "type": name});
            publish_confirmed(&link, &self.broker, &event.to_string()).await?;
            self.records.lock().openings.push(id);
        }
        Ok(())
    }

    pub async fn tell(&self, peer: &str, kind: &str, data: Value) -> anyhow::Result<()> {
        let telling = async {
            let link = self.broker.connect("events").await?;
            link.channel.confirm_select(Default::default()).await?;
            let event = json!({"specversion": "1.0", "id": Uuid::new_v4(), "source": format!("/{peer}"), "type": kind, "data": data});
            publish_confirmed(&link, &self.broker, &event.to_string()).await
        };
        tokio::time::timeout(TIMEOUT, telling).await?
    }

    async fn subscribe(&self, queue: &str) -> anyhow::Result<Link> {
        let link = self.broker.connect(queue).await?;
        let (channel, name) = (&link.channel, queue.into());
        let exchange = |exchange| self.broker.topology.exchange(exchange);
        declare_queue(channel, &name, quorum()).await?;
        if queue == FACTS {
            bind(channel, &name, exchange(Exchange::Events), "case.licence.#").await?;
            bind(channel, &name, exchange(Exchange::Events), "licence.#").await?;
        } else {
            bind(
                channel,
                &name,
                exchange(Exchange::Events),
                "case.licence.state.waiting_eligibility",
            )
            .await?;
            bind(channel, &name, exchange(Exchange::Requests), "#").await?;
        }
        Ok(link)
    }

    async fn consume(&self, queue: &str) -> anyhow::Result<()> {
        let link = self.subscribe(queue).await?;
        let replying = self.broker.connect("replies").await?;
        replying.channel.confirm_select(Default::default()).await?;
        link.channel.basic_qos(1000, Default::default()).await?;
        let mut deliveries = link
            .channel
            .basic_consume(
                queue.into(),
                "".into(),
                Default::default(),
                Default::default(),
            )
            .await?;
        let mut answering = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(answered) = answering.next() => answered?,
                delivery = deliveries.next() => {
                    let Some(delivery) = delivery.transpose()? else { return Ok(()) };
                    let message: Message = serde_json::from_slice(&delivery.data)?;
                    let replies = if queue == FACTS { self.hear(&message) } else { self.work(&message) };
                    answering.push(self.answer(&replying, delivery, message, replies));
                }
            }
        }
    }

    fn hear(&self, fact: &Message) -> Vec<(Duration, Value)> {
        let records = &mut *self.records.lock();
        let heard = records.facts.entry(fact.subject).or_default();
        if heard.iter().any(|(_, id)| *id == fact.id) {
            records.repeated_facts += 1;
        } else {
            heard.push((fact.casesequence.unwrap_or_default(), fact.id));
        }
        Vec::new()
    }

    /// The replies, each with the time to wait before it.
    fn work(&self, message: &Message) -> Vec<(Duration, Value)> {
        let (records, random) = (&mut *self.records.lock(), &mut *self.random.lock());
        if message.data["case"]["applicantId"] == PROBE || message.data["applicantId"] == PROBE {
            records.probes.insert(message.subject);
        }
        let is_moody = !records.probes.contains(&message.subject);
        let mut chance = |chance| is_moody && random.random_bool(chance);
        let (peer, done, failed) = match message.kind.as_str() {
            "payment.requested" => ("payments", "payment.authorized", Some("payment.failed")),
            "payment.release-requested" => ("payments", "payment.released", None),
            "registration.requested" => (
                "ledger",
                "registration.completed",
                Some("registration.failed"),
            ),
            "registration.revoke-requested" => ("ledger", "registration.revoked", None),
            _ => (
                "eligibility",
                "eligibility.passed",
                Some("eligibility.failed"),
            ),
        };
        let succeeds = *records.answers.entry(message.id).or_insert_with(|| {
            let was_undone_first = message
                .operationid
                .is_some_and(|operation| records.effects.contains_key(&operation));
            let succeeds = failed.is_none() || !(was_undone_first || chance(0.1));
            if let Some(id) = message.operationid {
                records
                    .effects
                    .insert(id, (message.subject, peer, succeeds && failed.is_some()));
            }
            succeeds
        });
        let mut replies = vec![(peer, failed.filter(|_| !succeeds).unwrap_or(done))];
        if peer == "eligibility" {
            replies.push(("risk", "risk.calculated"));
        }
        // One in two hundred is always too slow, whatever is sent again.
        let pause = Duration::from_secs(if is_moody && message.id.as_u128().is_multiple_of(200) {
            5
        } else {
            0
        });
        let reply = |(peer, kind)| {
            let event = json!({
                "specversion": "1.0", "id": format!("{peer}-{}", message.id), "source": format!("/{peer}"), "type": kind,
                "subject": message.subject, "causationid": message.id, "data": {"score": 1, "reason": "No"},
            });
            (pause, event)
        };
        replies
            .repeat(1 + usize::from(chance(0.1)))
            .into_iter()
            .map(reply)
            .collect()
    }

    async fn answer(
        &self,
        link: &Link,
        delivery: Delivery,
        request: Message,
        replies: Vec<(Duration, Value)>,
    ) -> anyhow::Result<()> {
        let came = tokio::time::Instant::now();
        for (pause, reply) in &replies {
            tokio::time::sleep_until(came + *pause).await;
            publish_confirmed(link, &self.broker, &reply.to_string()).await?;
            self.records.lock().confirmed.insert(
                reply["id"].as_str().unwrap_or_default().into(),
                Instant::now(),
            );
        }
        if !replies.is_empty() && chrono::Utc::now() < request.time + TIMEOUT {
            let mut records = self.records.lock();
            records
                .answered_in_time
                .insert((request.subject, request.time), Instant::now());
        }
        Ok(delivery.ack(Default::default()).await.map(drop)?)
    }
}

/// Sends a message to casework, over a link whose channel has confirms.
pub async fn publish_confirmed(link: &Link, broker: &Broker, body: &str) -> anyhow::Result<()> {
    let options = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let properties = BasicProperties::default().with_delivery_mode(2);
    let sent = link.channel.basic_publish(
        broker.topology.inbound(),
        "event".into(),
        options,
        body.as_bytes(),
        properties,
    );
    anyhow::ensure!(
        matches!(sent.await?.await?, Confirmation::Ack(None)),
        "the broker did not take a message"
    );
    Ok(())
}
