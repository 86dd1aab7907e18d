//! The one integration-test binary. Its tests share a private PostgreSQL and RabbitMQ, each with its own database and prefix.

mod access;
mod commands;
mod definitions;
mod expressions;
mod faults;
mod gates;
mod hostile_input;
mod inbox;
mod instances;
mod lists;
mod lookups;
mod oidc;
mod outbox;
mod overload;
mod project;
mod rules;
mod sick_database;
mod sick_peers;
mod support;
mod timers;
mod tls;
