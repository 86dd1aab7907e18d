//! Load on a release `casework serve`, on private servers. `docs/performance.md` gives the method.

mod backlog;
mod bulk;
mod http;
mod open_loop;
mod overload;
mod peers;
mod rig;
mod saga;
mod sick_peer;

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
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
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    // An open loop needs more connections than the usual soft limit allows.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let mut rig = rig::Rig::start().await?;
    let result = match options.scenario {
        Scenario::Saga => saga::run(&rig, &options).await,
        Scenario::Overload => overload::run(&rig, &options).await,
        Scenario::SickPeer => sick_peer::run(&rig, &options).await,
        Scenario::Bulk => bulk::run(&mut rig).await,
        Scenario::Backlog => backlog::run(&mut rig, &options).await,
    };
    rig.stop().await;
    println!("{}", result?);
    Ok(())
}
