use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, ExchangeKind};

use crate::config::Config;
use crate::message::Exchange;

/// RabbitMQ 4 drops a message after 20 deliveries by default, and on 3.10 a limit of -1 drops it at the first.
const DELIVERY_LIMIT: i32 = 1_000_000;

#[derive(Clone)]
pub struct Topology {
    prefix: String,
}

impl Topology {
    pub fn new(config: &Config) -> Self {
        Self { prefix: config.broker.prefix.clone() }
    }

    pub fn exchange(&self, exchange: Exchange) -> ShortString {
        self.name(exchange.into())
    }

    pub fn inbound(&self) -> ShortString {
        self.name("inbound")
    }

    pub fn inbox(&self) -> ShortString {
        self.name("inbox")
    }

    /// The configuration bounds the prefix, so nothing is ever cut off.
    pub fn name(&self, suffix: &str) -> ShortString {
        ShortString::truncated(format!("{}.{suffix}", self.prefix))
    }

    pub(super) async fn declare(&self, channel: &Channel) -> lapin::Result<()> {
        // The last net, for what the broker itself gives up on.
        let dead = self.name("dead");
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let outbound = [Exchange::Events, Exchange::Requests, Exchange::Errors].map(|exchange| self.exchange(exchange));
        for exchange in outbound.into_iter().chain([self.inbound(), dead.clone()]) {
            channel.exchange_declare(exchange, ExchangeKind::Topic, durable, FieldTable::default()).await?;
        }
        let mut inbox = quorum();
        inbox.insert("x-delivery-limit".into(), AMQPValue::LongInt(DELIVERY_LIMIT));
        inbox.insert("x-dead-letter-exchange".into(), AMQPValue::LongString(dead.as_str().into()));
        for (queue, arguments, exchange) in [(dead.clone(), quorum(), dead), (self.inbox(), inbox, self.inbound())] {
            channel.queue_declare(queue.clone(), QueueDeclareOptions::durable(), arguments).await?;
            channel.queue_bind(queue, exchange, "#".into(), Default::default(), FieldTable::default()).await?;
        }
        Ok(())
    }
}

pub fn quorum() -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    arguments
}
