//! Three instances on the licence saga under faults, and an audit of what came of it. `docs/failure-model.md` has the method.

mod audit;
mod callers;
mod faults;
mod households;
mod memory;
mod noise;
mod peers;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/proxy.rs"]
mod proxy;
mod system;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Parser;
use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use strum::IntoEnumIterator;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use callers::Callers;
use faults::Fault;
use noise::NoisyTenant;
use peers::Peers;
use system::{INSTANCES, System};

const CALLERS: u64 = 24;
const HOUSEHOLD_CALLERS: u64 = 2;
const RECOVERY: Duration = Duration::from_secs(10);
const GIVE_UP: Duration = Duration::from_secs(120);

#[derive(Parser)]
#[command(name = "scripts/chaos")]
struct Options {
    /// How long to go on. Each kind of fault comes at least once
    #[arg(long, default_value_t = 10)]
    minutes: u64,
    /// Fixes the faults and the callers' choices, though not their timing
    #[arg(long, default_value_t = rand::random_range(0..1_000_000))]
    seed: u64,
    /// Only these kinds of fault
    #[arg(long, value_enum, value_delimiter = ',')]
    faults: Vec<Fault>,

    /// Added by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let mut folder = tempfile::tempdir()?;
    println!("seed {}", options.seed);
    let system = System::start(folder.path()).await?;
    let gauges = system
        .instances
        .iter()
        .map(|instance| instance.memory.clone());
    let gauges: Vec<_> = gauges.collect();
    let result = tokio::select! {
        result = run(&options, system) => result,
        killed = memory::enforce_limit(gauges.clone()) => Err(killed),
    };
    let peaks: Vec<_> = gauges
        .iter()
        .map(|gauge| gauge.peak_mb.load(Relaxed))
        .collect();
    println!("the instances' peaks, in MB: {peaks:?}");
    folder.disable_cleanup(result.is_err());
    result.with_context(|| format!("the logs and the data are in {}", folder.path().display()))
}

async fn run(options: &Options, mut system: System) -> anyhow::Result<()> {
    let peers = Peers::start(&system.broker, options.seed).await?;
    let (callers, stop) = (Arc::new(Callers::new(&system)?), CancellationToken::new());
    let working = (0..CALLERS).map(|n| {
        tokio::spawn(
            callers
                .clone()
                .keep_working(options.seed * CALLERS + n, stop.clone()),
        )
    });
    let mut working: Vec<_> = working.collect();
    for n in 0..HOUSEHOLD_CALLERS {
        working.push(tokio::spawn(households::keep_working(
            callers.clone(),
            peers.clone(),
            options.seed + n,
            stop.clone(),
        )));
    }

    let noisy = NoisyTenant::new(&system)?;
    let noise = AbortOnDropHandle::new(tokio::spawn(noisy.clone().keep_sending(options.seed)));
    let mut random = StdRng::seed_from_u64(options.seed);
    let mut recoveries = BTreeMap::<Fault, Vec<Duration>>::new();
    let mut outages = Vec::new();
    let until = Instant::now() + Duration::from_secs(60 * options.minutes);
    let mut kinds = if options.faults.is_empty() {
        Fault::iter().collect()
    } else {
        options.faults.clone()
    };
    for round in 0.. {
        kinds.shuffle(&mut random);
        for fault in kinds
            .iter()
            .take_while(|_| round == 0 || Instant::now() < until)
        {
            tokio::time::sleep(Duration::from_millis(random.random_range(500..2000))).await;
            let began = Instant::now();
            fault
                .inflict(&mut system, &peers, &mut random)
                .await
                .with_context(|| format!("{fault:?}"))?;
            let took = tokio::time::timeout(GIVE_UP, recovery(&system, &callers)).await;
            let took = took.with_context(|| format!("work stands still after {fault:?}"))??;
            println!("{fault:?}: moving again after {took:.1?}");
            recoveries.entry(*fault).or_default().push(took);
            if fault.is_outage() {
                outages.push(began..Instant::now());
            }
        }
        if Instant::now() >= until {
            break;
        }
    }

    let all_noise = async {
        while !noisy.has_sent_every_kind() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let all_noise = tokio::time::timeout(GIVE_UP, all_noise).await;
    println!("noise: {:?}", noisy.rounds.lock());
    all_noise.context("the noisy tenant could not send every kind of input")?;
    drop(noise);
    stop.cancel();
    let settling = async {
        try_join_all(working)
            .await?
            .into_iter()
            .collect::<anyhow::Result<()>>()?;
        audit::until_at_rest(&system).await
    };
    let settled = tokio::time::timeout(GIVE_UP, settling)
        .await
        .context("some cases do not come to an end")
        .flatten();
    for (fault, times) in &recoveries {
        println!(
            "{fault:?}: {} times, slowest recovery {:.1?}",
            times.len(),
            times.iter().max().unwrap_or(&GIVE_UP)
        );
    }
    audit::report(&system, &callers, &peers, &outages).await?;
    settled?;
    system.stop().await;
    ensure!(
        recoveries.values().flatten().all(|took| *took <= RECOVERY),
        "a recovery took longer than {RECOVERY:?}"
    );
    Ok(())
}

/// Until a new licence has become active through each instance, and every message from before is confirmed.
async fn recovery(system: &System, callers: &Callers) -> anyhow::Result<Duration> {
    let (started, at) = (Instant::now(), chrono::Utc::now());
    try_join_all((0..INSTANCES).map(|instance| callers.probe(instance))).await?;
    let unsent = || {
        sqlx::query("select from outbox where created_at < $1 limit 1")
            .bind(at)
            .fetch_optional(&system.database)
    };
    while !matches!(unsent().await, Ok(None)) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(started.elapsed())
}
