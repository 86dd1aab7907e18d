mod app;
mod caller;
pub mod cli;
mod insurance;
mod peer;
mod proxy;
mod servers;
mod stories;
mod stub;
mod world;

use std::time::Duration;

pub use app::{SECRET, Setup, TestApp};
pub use caller::{Answer, Caller, Case};
pub use insurance::INSURANCE;
pub use peer::{Bus, Subscriber};
pub use proxy::Proxy;
pub use serde_json::{Value, json};
pub use servers::{OwnServers, SHARED};
pub use stub::Reaction;
pub use world::{World, case_type, config, definition};

pub const LICENCE: &str = include_str!("../../../examples/case-types/licence.yaml");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const PDF: &str = "%PDF-1.7 a drawing";
pub const CLAIM: &str = include_str!("../types/claim.yaml");

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// For what gives no signal of its own: asks until there is an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    in_time(what, asking).await
}

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// One field of each item of a list.
pub fn each(items: &Value, field: &str) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

/// Compares with a committed file; with `UPDATE=1` it writes the file instead.
pub fn assert_committed(path: &str, fresh: &str) {
    let path = std::path::Path::new(ROOT).join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, fresh).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == fresh,
        "{} is stale: run UPDATE=1 scripts/test committed",
        path.display()
    );
}

/// A script of the repository, under the Python that `scripts/test` sets up.
pub fn python(script: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(format!("{ROOT}/.tools/python/bin/python"));
    command.arg(format!("{ROOT}/{script}")).kill_on_drop(true);
    command
}
