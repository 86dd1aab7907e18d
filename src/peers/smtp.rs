//! Sends one try of a mail, on a connection of its own.

use std::time::Duration;

use anyhow::{Context, bail};
use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{
    AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters,
};
use lettre::transport::smtp::extension::ClientId;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::{CallError, Response};
use crate::config::{self, Setting, is_trustworthy};

/// The server is shutting down or overloaded, whatever the mail (RFC 5321, 4.2.3).
const NOT_AVAILABLE: u16 = 421;
/// The server wants a password or TLS first (RFC 4954, 6). That gets mended, as a 401 does.
const NOT_AUTHENTICATED: u16 = 530;
const TIME_TO_QUIT: Duration = Duration::from_secs(1);

pub struct Smtp {
    host: String,
    port: u16,
    encryption: Encryption,
    credentials: Option<Credentials>,
    connect_timeout: Duration,
}

enum Encryption {
    None,
    StartTls(TlsParameters),
    FromTheStart(TlsParameters),
}

impl Smtp {
    /// The URL can hold a password, so no error repeats it.
    pub fn new(url: &Setting, settings: &config::Peer) -> anyhow::Result<Self> {
        const FORM: &str = "`smtp` is `smtp://USER:PASSWORD@HOST:PORT` or `smtps://...`; only `smtp://` may end in `?tls=none` or `?tls=required`";
        let url = Url::parse(&url.resolve()?).context(FORM)?;
        let host = url.host_str().context(FORM)?;
        let is_local = is_trustworthy(&format!("http://{host}"));
        let host = host.trim_matches(['[', ']']);
        let (encryption, usual_port) = match (url.scheme(), url.query()) {
            ("smtps", None) => (Encryption::FromTheStart(tls(host, settings)?), 465),
            ("smtp", Some("tls=none")) => (Encryption::None, 25),
            ("smtp", None) if is_local => (Encryption::None, 25),
            ("smtp", None | Some("tls=required")) => {
                (Encryption::StartTls(tls(host, settings)?), 587)
            }
            _ => bail!(FORM),
        };
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self {
            host: host.into(),
            port: url.port().unwrap_or(usual_port),
            encryption,
            credentials: url
                .password()
                .map(|password| Credentials::new(decoded(url.username()), decoded(password))),
            connect_timeout: settings.connect_timeout().0,
        })
    }

    /// A server's yes or no about this one mail is a `Response`, with its reply code as the status.
    pub async fn send(&self, mail: &Message, deadline: Instant) -> Result<Response, CallError> {
        let mut connection = timeout_at(deadline, self.connect())
            .await
            .map_err(|_| CallError::unsent("it did not greet in time"))?
            .map_err(|error| failure_to_connect(&error))?;
        let sent = timeout_at(
            deadline,
            connection.send(mail.envelope(), &mail.formatted()),
        )
        .await;
        tokio::spawn(async move { timeout(TIME_TO_QUIT, connection.abort()).await });
        let (status, body) = match sent.map_err(|_| CallError::sent("it did not answer in time"))? {
            Ok(response) => (response.code().into(), json!({})),
            Err(error) => match error.status().map(u16::from) {
                Some(code @ (NOT_AVAILABLE | NOT_AUTHENTICATED)) => {
                    return Err(CallError::unsent(format!("it answered {code}")));
                }
                Some(code) => (code, json!({"status": code, "reason": error.to_string()})),
                // The mail needs an extension that the server lacks, such as for an address that is not ASCII.
                None if error.is_client() => (553, json!({"reason": error.to_string()})),
                None => return Err(CallError::sent("the connection to it broke")),
            },
        };
        Ok(Response {
            status,
            body: Ok(body.to_string().into()),
            download: None,
        })
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Error> {
        let name = ClientId::default();
        let wrapper = match &self.encryption {
            Encryption::FromTheStart(tls) => Some(tls.clone()),
            _ => None,
        };
        let server = (self.host.as_str(), self.port);
        let mut connection = AsyncSmtpConnection::connect_tokio1(
            server,
            Some(self.connect_timeout),
            &name,
            wrapper,
            None,
        )
        .await?;
        if let Encryption::StartTls(tls) = &self.encryption {
            connection.starttls(tls.clone(), &name).await?;
        }
        if let Some(credentials) = &self.credentials {
            connection.auth(DEFAULT_MECHANISMS, credentials).await?;
        }
        Ok(connection)
    }
}

fn tls(host: &str, settings: &config::Peer) -> anyhow::Result<TlsParameters> {
    crate::tls::choose_cryptography();
    let mut builder = TlsParameters::builder(host.into());
    if let Some(path) = &settings.ca_file {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        builder = builder
            .certificate_store(CertificateStore::None)
            .add_root_certificate(Certificate::from_pem(&pem)?);
    }
    Ok(builder.build()?)
}

/// Nothing of the mail has been sent yet, so the error can name none of its data.
fn failure_to_connect(error: &Error) -> CallError {
    if let Some(fault) = crate::tls::certificate_fault(error) {
        return CallError::unsent(fault);
    }
    match error.status() {
        Some(code) => CallError::unsent(format!(
            "it answered {code} to the greeting or the password"
        )),
        None => CallError::unsent(format!("it cannot be reached ({error})")).transient(),
    }
}
