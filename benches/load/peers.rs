//! The other side of the broker: the peers, which say yes to everything, and a subscriber to the other facts.

use std::collections::HashMap;
use std::sync::Arc;

use casework::broker::{Broker, Link, quorum};
use casework::message::{CLOUD_EVENT_JSON, Exchange};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use lapin::BasicProperties;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::JoinSet;
use uuid::Uuid;

#[derive(Deserialize)]
pub struct Fact {
    id: Uuid,
    #[serde(rename = "type")]
    kind: String,
    subject: Uuid,
    #[serde(default)]
    casesequence: u8,
}

impl Fact {
    pub fn answered_with(&self, answer: Answer) -> Reply {
        Reply {
            case: self.subject,
            cause: Some(self.id),
            answer,
        }
    }
}

/// A peer and its event.
type Answer = (&'static str, &'static str);

pub const ELIGIBLE: Answer = ("eligibility", "eligibility.passed");
const ANSWERS: [(&str, Answer); 5] = [
    ("case.permit.state.waiting_eligibility", ELIGIBLE),
    ("case.licence.state.waiting_eligibility", ELIGIBLE),
    (
        "case.licence.state.waiting_eligibility",
        ("risk", "risk.calculated"),
    ),
    ("payment.requested", ("payments", "payment.authorized")),
    (
        "registration.requested",
        ("ledger", "registration.completed"),
    ),
];
const AUDITED: [&str; 3] = [
    "case.permit.state.under_review",
    "case.permit.state.approved",
    "case.licence.state.*",
];

pub struct Reply {
    pub case: Uuid,
    pub cause: Option<Uuid>,
    pub answer: Answer,
}

/// The `casesequence`s that the subscriber got of each case, without repeats, in the order of arrival.
pub type Audit = Arc<Mutex<HashMap<Uuid, Vec<u8>>>>;

/// Dropping it stops them.
pub struct Peers {
    pub audit: Audit,
    _tasks: JoinSet<()>,
}

impl Peers {
    pub async fn start(broker: &Broker) -> anyhow::Result<Self> {
        let report = |ended: anyhow::Result<()>| eprintln!("a peer stopped: {ended:?}");
        let (mut tasks, replier) = (JoinSet::new(), Arc::new(Replier::connect(broker).await?));
        let eligibility = each_group(
            subscribe(broker, "eligibility", &ANSWERS.map(|(asked, _)| asked)).await?,
            "eligibility",
            move |facts| {
                let replier = replier.clone();
                let replies = facts.iter().flat_map(|fact| {
                    let answers = ANSWERS.into_iter().filter(|(asked, _)| *asked == fact.kind);
                    answers.map(|(_, answer)| fact.answered_with(answer))
                });
                let replies: Vec<Reply> = replies.collect();
                async move { replier.send(replies.into_iter()).await }
            },
        );
        tasks.spawn(eligibility.map(report));

        let audit = Audit::default();
        let heard = audit.clone();
        let subscriber = each_group(
            subscribe(broker, "audit", &AUDITED).await?,
            "audit",
            move |facts| {
                let mut heard = heard.lock();
                for fact in facts {
                    let sequences = heard.entry(fact.subject).or_default();
                    sequences.extend(
                        Some(fact.casesequence).filter(|sequence| !sequences.contains(sequence)),
                    );
                }
                std::future::ready(Ok(()))
            },
        );
        tasks.spawn(subscriber.map(report));
        Ok(Self {
            audit,
            _tasks: tasks,
        })
    }
}

pub async fn subscribe(broker: &Broker, queue: &str, keys: &[&str]) -> anyhow::Result<Link> {
    let link = broker.connect(queue).await?;
    link.channel
        .queue_declare(queue.into(), QueueDeclareOptions::durable(), quorum())
        .await?;
    for key in keys {
        let exchange = broker.topology.exchange(if key.starts_with("case.") {
            Exchange::Events
        } else {
            Exchange::Requests
        });
        link.channel
            .queue_bind(
                queue.into(),
                exchange,
                (*key).into(),
                Default::default(),
                Default::default(),
            )
            .await?;
    }
    link.channel.basic_qos(512, Default::default()).await?;
    Ok(link)
}

pub async fn each_group<Done>(
    link: Link,
    queue: &str,
    handle: impl Fn(Vec<Fact>) -> Done,
) -> anyhow::Result<()>
where
    Done: Future<Output = anyhow::Result<()>>,
{
    let consumer = link
        .channel
        .basic_consume(
            queue.into(),
            "".into(),
            Default::default(),
            Default::default(),
        )
        .await?;
    let mut groups = consumer.ready_chunks(512);
    while let Some(group) = groups.next().await {
        let group = group.into_iter().collect::<Result<Vec<_>, _>>()?;
        handle(
            group
                .iter()
                .map(|delivery| serde_json::from_slice(&delivery.data))
                .collect::<Result<_, _>>()?,
        )
        .await?;
        link.channel
            .basic_ack(
                group.last().map_or(0, |last| last.delivery_tag),
                BasicAckOptions { multiple: true },
            )
            .await?;
    }
    anyhow::bail!("the broker cancelled {queue}")
}

pub struct Replier {
    link: Link,
    inbound: lapin::types::ShortString,
}

impl Replier {
    pub async fn connect(broker: &Broker) -> anyhow::Result<Self> {
        let link = broker.connect("replies").await?;
        link.channel.confirm_select(Default::default()).await?;
        Ok(Self {
            link,
            inbound: broker.topology.inbound(),
        })
    }

    pub async fn send(&self, replies: impl Iterator<Item = Reply>) -> anyhow::Result<()> {
        let message = |Reply {
                           case,
                           cause,
                           answer: (peer, kind),
                       }| {
            let (id, cause) = (cause.unwrap_or(case), serde_json::json!(cause));
            let body = format!(
                r#"{{"specversion":"1.0","id":"reply-{id}","source":"/{peer}","type":"{kind}","subject":"{case}","causationid":{cause},"data":{{"score":1}}}}"#
            );
            (kind, body)
        };
        let messages: Vec<_> = replies.map(message).collect();
        let properties = BasicProperties::default()
            .with_delivery_mode(2)
            .with_content_type(CLOUD_EVENT_JSON.into());
        let mut publishes = Vec::new();
        for (kind, body) in &messages {
            let (exchange, key) = (self.inbound.clone(), (*kind).into());
            publishes.push(self.link.channel.basic_publish(
                exchange,
                key,
                Default::default(),
                body.as_bytes(),
                properties.clone(),
            ));
        }
        let confirms = try_join_all(try_join_all(publishes).await?).await?;
        anyhow::ensure!(
            confirms.iter().all(lapin::Confirmation::is_ack),
            "the broker refused a reply"
        );
        Ok(())
    }
}
