use std::ffi::OsStr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::process::{Process, listens};
use super::{Folder, find_program, free_port};

const USUAL_PLACES: &[&str] = &["/usr/lib/rabbitmq/bin", "/opt/homebrew/sbin", "/usr/local/sbin"];
const ERLANG_PLACES: &[&str] = &["/opt/homebrew/opt/erlang*/bin", "/usr/local/opt/erlang*/bin"];

pub struct RabbitMq {
    pub process: Process,
    pub port: u16,
    password: String,
    /// Erlang's port mapper. Left to itself the broker would start one that stays behind.
    _epmd: Process,
}

impl RabbitMq {
    pub async fn start(folder: &Folder) -> anyhow::Result<Self> {
        Self::start_with(folder, &[]).await
    }

    /// `settings` are lines of `rabbitmq.conf`.
    pub async fn start_with(folder: &Folder, settings: &[&str]) -> anyhow::Result<Self> {
        let (script, epmd_program) = (start_script()?, find_program("epmd", ERLANG_PLACES, "rabbitmq-server")?);
        let (home, port, epmd_port, password) =
            (folder.join("rabbitmq"), free_port()?, free_port()?, folder.secret("rabbitmq-password")?);
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        let own = format!("listeners.tcp.1 = 127.0.0.1:{port}\ndefault_user = casework\ndefault_pass = p{password}\n");
        std::fs::write(home.join("rabbitmq.conf"), own + &settings.join("\n") + "\n")?;

        let mut epmd = Process::new("TERM", [epmd_program], &folder.join("epmd.log"));
        epmd.command().args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
        epmd.start(|| listens(epmd_port)).await?;

        let mut process = Process::new("TERM", [script], &folder.join("rabbitmq.log"));
        let files = [
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_CONF_ENV_FILE", "env.conf"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "log"),
        ];
        process
            .command()
            .current_dir(&home)
            .env("HOME", &home)
            .envs(files.map(|(name, file)| (name, home.join(file))))
            .envs([
                ("ERL_EPMD_PORT", epmd_port.to_string()),
                ("RABBITMQ_DIST_PORT", free_port()?.to_string()),
                ("RABBITMQ_NODENAME", "casework@localhost".into()),
                ("RABBITMQ_LOGS", "-".into()),
                (
                    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                    "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false".into(),
                ),
                ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
            ]);
        let mut rabbitmq = Self { process, port, password, _epmd: epmd };
        rabbitmq.resume().await?;
        Ok(rabbitmq)
    }

    /// Starts it again after `process.stop()`, on the same port.
    pub async fn resume(&mut self) -> anyhow::Result<()> {
        let port = self.port;
        self.process.start(|| listens(port)).await
    }

    pub fn url(&self) -> String {
        // The letter keeps RabbitMQ from reading a password of digits as a number.
        format!("amqp://casework:p{}@127.0.0.1:{}/%2f", self.password, self.port)
    }
}

/// Debian and conda put a wrapper on the `PATH` that switches to the system's user and folders. The script is beside it.
fn start_script() -> anyhow::Result<PathBuf> {
    let found = find_program("rabbitmq-server", USUAL_PLACES, "rabbitmq-server")?;
    let target = found.canonicalize()?;
    let is_wrapper = target.file_name() == Some(OsStr::new("rabbitmq-script-wrapper"));
    Ok(if is_wrapper { target.with_file_name("rabbitmq-server") } else { found })
}
