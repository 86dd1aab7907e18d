//! Load on a release `casework serve`, on private servers. `docs/performance.md` gives the method.

mod backlog;
mod bulk;
mod drains;
mod fill;
mod http;
mod large;
mod licence;
mod office;
mod open_loop;
mod overload;
mod peers;
mod reads;
mod related;
mod rig;
mod saga;
mod sick_peer;
mod sizes;
mod strain;
mod usage;
mod webhook;

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Parser)]
#[command(name = "scripts/bench")]
struct Options {
    #[arg(value_enum, default_value = "saga")]
    scenario: Scenario,
    /// Callers, each of which starts a case when its last one is approved
    #[arg(long, default_value_t = 64)]
    clients: usize,
    /// How long to measure, after the warm-up
    #[arg(long, default_value_t = 15)]
    seconds: u64,
    /// For `large`, the closed cases (10 million); for `office`, the cases (a million); for a drain, what waits (a million, or 100,000 timers)
    #[arg(long)]
    count: Option<usize>,
    /// Instances of the service, among which the clients are spread
    #[arg(long, default_value_t = 1)]
    instances: usize,
    /// Settings for PostgreSQL, such as commit_delay=2000,commit_siblings=0
    #[arg(long, value_delimiter = ',')]
    postgres: Vec<String>,
    /// A folder in which the data is kept, so that `large` fills it only once
    #[arg(long)]
    keep: Option<std::path::PathBuf>,
    /// Added by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// The permit saga, in a closed loop
    Saga,
    /// The saga at three times its peak, in an open loop, from a loud and a quiet tenant
    Overload,
    /// The saga beside actions whose gate's peer hangs
    SickPeer,
    /// New cases while 100,000 inbound messages are worked off
    Backlog,
    /// Importing 200,000 cases, and exporting a million
    Bulk,
    /// The licence saga with its gates: seven inputs for a case
    Licence,
    /// The saga and every read, among millions of cases
    Large,
    /// Works off facts that wait in the outbox
    DrainFacts,
    /// Works off messages that wait in the inbox queue
    DrainMessages,
    /// Works off timers that are all due
    DrainTimers,
    /// The saga, minute by minute: ten beside an open transaction, then three without
    OldTransaction,
    /// The saga beside 10,000 waiting long polls
    LongPolls,
    /// An action on large data, on a long history, and among 1,000 case types; the time to be ready
    Sizes,
    /// Reading cases, with and without `audit: [reads]`
    Reads,
    /// A report over a million cases, and reassigning 10,000
    Office,
    /// One event with `match` reaches 100,000 cases
    Match,
    /// A case with 100 and with 1,000 items, children and links
    Items,
    /// The saga while a webhook's endpoint is down, for ten rounds or `--count`, and then the delivery of its backlog
    Webhook,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    // An open loop needs more connections than the usual soft limit allows.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let mut rig = rig::Rig::start(&options).await?;
    let result = match options.scenario {
        Scenario::Saga => saga::run(&rig, &options).await,
        Scenario::Overload => overload::run(&rig, &options).await,
        Scenario::SickPeer => sick_peer::run(&rig, &options).await,
        Scenario::Licence => licence::run(&rig, &options).await,
        Scenario::Large => large::run(&mut rig, &options).await,
        Scenario::DrainFacts => drains::facts(&mut rig, options.count.unwrap_or(1_000_000)).await,
        Scenario::DrainMessages => {
            drains::messages(&mut rig, options.count.unwrap_or(1_000_000)).await
        }
        Scenario::DrainTimers => drains::timers(&mut rig, options.count.unwrap_or(100_000)).await,
        Scenario::OldTransaction => strain::old_transaction(&rig, &options).await,
        Scenario::LongPolls => strain::long_polls(&rig, &options).await,
        Scenario::Sizes => sizes::run(&mut rig).await,
        Scenario::Reads => reads::run(&mut rig, &options).await,
        Scenario::Office => office::run(&mut rig, options.count.unwrap_or(1_000_000)).await,
        Scenario::Match => related::one_event(&mut rig, options.count.unwrap_or(100_000)).await,
        Scenario::Items => related::items(&mut rig).await,
        Scenario::Webhook => webhook::outage(&mut rig, &options, options.count.unwrap_or(10)).await,
        Scenario::Bulk => bulk::run(&mut rig).await,
        Scenario::Backlog => backlog::run(&mut rig, &options).await,
    };
    rig.stop().await;
    println!("{}", result?);
    Ok(())
}
