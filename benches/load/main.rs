//! Load on a release `casework serve`, on private servers. `docs/performance.md` gives the method.

mod http;
mod peers;
mod rig;
mod saga;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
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

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let rig = rig::Rig::start().await?;
    let result = saga::run(&rig, &options).await;
    rig.stop().await;
    println!("{}", result?);
    Ok(())
}
