//! casework runs the case types that teams describe in YAML as state machines behind a REST API.
//! `docs/architecture.md` is the map.

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::print_stdout,
        clippy::print_stderr,
        clippy::unreachable
    )
)]

pub mod api;
pub mod app;
pub mod auth;
pub mod backtest;
pub mod broker;
pub mod calendar;
pub mod case;
pub mod check;
pub mod cli;
pub mod config;
pub mod console;
pub mod definition;
pub mod dev;
pub mod engine;
pub mod expr;
pub mod health;
pub mod jobs;
pub mod message;
pub mod names;
pub mod peers;
pub mod pool;
pub mod queries;
pub mod store;
pub mod telemetry;
pub mod terminal;
pub mod tls;
pub mod view;
mod webhooks;
pub mod workers;
