//! Stores what is waiting in the inbox queue, then acknowledges it all at once.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::BasicAckOptions;
use lapin::types::ShortString;
use tokio_util::sync::CancellationToken;

use super::{Broker, Link, Supervisor, in_time};
use crate::engine::Engine;
use crate::health::{Health, Part};
use crate::message::Delivery;

/// Half the prefetch, so that the next group arrives while this one is stored.
const GROUP: usize = 128;
const PREFETCH: u16 = 256;
const PAUSE: Duration = Duration::from_millis(250);

pub async fn consume(engine: Arc<Engine>, broker: Broker, health: Arc<Health>, stop: CancellationToken) {
    let supervisor = Supervisor { broker, health, part: Part::Consuming, stop };
    while let Some(link) = supervisor.link("inbox").await {
        let result = consume_on(&link, &engine, &supervisor).await;
        supervisor.ended(link, result).await;
    }
}

async fn consume_on(link: &Link, engine: &Engine, supervisor: &Supervisor) -> anyhow::Result<()> {
    in_time(link.channel.basic_qos(PREFETCH, Default::default())).await?;
    let inbox = supervisor.broker.topology.inbox();
    let consumer =
        in_time(link.channel.basic_consume(inbox, "".into(), Default::default(), Default::default())).await?;
    supervisor.health.up(Part::Consuming);
    let mut groups = consumer.ready_chunks(GROUP);
    while let Some(group) = supervisor.stop.run_until_cancelled(groups.next()).await {
        let group = group.ok_or_else(|| anyhow::anyhow!("it cancelled the consumer"))?;
        let group = group.into_iter().collect::<Result<Vec<_>, _>>()?;
        let last = group.last().map_or(0, |delivery| delivery.delivery_tag);
        let mut unstored: Vec<Arc<Delivery>> =
            group.into_iter().map(|delivery| Arc::new(unwrapped(delivery))).collect();
        // Kept, not bounced: while the database is away the full prefetch is what stops the broker sending.
        while let Err((rest, failure)) = engine.receive(unstored).await {
            supervisor.health.down(Part::Consuming, failure);
            if supervisor.stop.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none() {
                return Ok(());
            }
            unstored = rest;
        }
        in_time(link.channel.basic_ack(last, BasicAckOptions { multiple: true })).await?;
        supervisor.health.up(Part::Consuming);
    }
    Ok(())
}

fn unwrapped(delivery: lapin::message::Delivery) -> Delivery {
    let text = |property: &Option<ShortString>| property.as_ref().map(ShortString::to_string);
    let properties = &delivery.properties;
    Delivery {
        message_id: text(properties.message_id()),
        correlation_id: text(properties.correlation_id()),
        user_id: text(properties.user_id()),
        body: delivery.data,
    }
}
