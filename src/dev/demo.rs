//! Tells the stories of `examples/demo.yaml` through the API, and prints what callers and subscribers see.

use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, StreamExt};
use lapin::Consumer;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Dev;
use super::examples::example_file;
use crate::broker::{Link, bind};
use crate::config::Mistakes;
use crate::message::Exchange;
use crate::peers::{Trust, new_client};
use crate::terminal::outln;

const PATIENCE: Duration = Duration::from_secs(30);
const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Story {
    title: String,
    #[serde(rename = "type")]
    type_name: String,
    scenes: Vec<Scene>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scene {
    who: String,
    role: String,
    /// Without this or a `note`, the scene opens the case.
    action: Option<String>,
    note: Option<String>,
    /// The scene ends with a mail.
    #[serde(default)]
    mail: bool,
    input: Option<Value>,
    /// The simulated peers that say no in this scene.
    #[serde(default)]
    refusing: Vec<String>,
    /// The state in which the case comes to rest.
    until: Option<String>,
    /// The code of the problem, if the command is to be refused.
    refused: Option<String>,
}

pub async fn walk_through(dev: &Dev) -> anyhow::Result<()> {
    let stories: Vec<Story> = example_file("demo.yaml")?.parse().map_err(Mistakes::from)?;
    let link = dev.broker.connect("demo").await?;
    let messages = subscribe_to_everything(dev, &link).await?;
    let mut narrator = Narrator {
        dev,
        messages,
        client: new_client(PATIENCE, Trust::Nobody)?,
        base: format!("http://{}", dev.app.address),
    };
    for story in &stories {
        tokio::time::timeout(PATIENCE, narrator.tell(story))
            .await
            .with_context(|| format!("`{}` got stuck", story.title))??;
    }
    dev.simulation.make_refuse(&[]);
    if let Some(story) = stories.last() {
        narrator.print_curl(story)?;
    }
    Ok(())
}

async fn subscribe_to_everything(dev: &Dev, link: &Link) -> anyhow::Result<Consumer> {
    let channel = &link.channel;
    let exclusive = QueueDeclareOptions {
        exclusive: true,
        ..Default::default()
    };
    let queue = channel
        .queue_declare("".into(), exclusive, Default::default())
        .await?;
    for exchange in [Exchange::Events, Exchange::Requests] {
        bind(
            channel,
            queue.name(),
            dev.broker.topology.exchange(exchange),
            "#",
        )
        .await?;
    }
    let options = BasicConsumeOptions {
        no_ack: true,
        ..Default::default()
    };
    Ok(channel
        .basic_consume(queue.name().clone(), "".into(), options, Default::default())
        .await?)
}

struct Narrator<'a> {
    dev: &'a Dev,
    client: reqwest::Client,
    messages: Consumer,
    base: String,
}

impl Narrator<'_> {
    async fn tell(&mut self, story: &Story) -> anyhow::Result<()> {
        outln!("\n{}", story.title);
        let mut case = Value::Null;
        for scene in &story.scenes {
            let (path, body) = request(story, scene, case["number"].as_str().unwrap_or_default());
            self.dev.simulation.make_refuse(&scene.refusing);
            let mails_before = self.dev.simulation.mails().lock().len();
            let response = self
                .client
                .post(format!("{}{path}", self.base))
                .bearer_auth(self.token(scene)?)
                .json(&body)
                .send()
                .await?;
            let status = response.status();
            let mut answer: Value = response.json().await?;
            outln!("  {} ({}): POST {path}", scene.who, scene.role);
            anyhow::ensure!(
                answer["code"].as_str() == scene.refused.as_deref(),
                "the demo did not expect {status}: {answer}"
            );
            if scene.refused.is_some() {
                outln!("    {status}: {}", text(&answer["detail"]));
                continue;
            }
            case = answer["case"].take();
            outln!(
                "    {status}: {} is in {}",
                text(&case["number"]),
                text(&case["state"])
            );
            self.print_messages(
                &case,
                scene.until.as_deref().unwrap_or(text(&case["state"])),
            )
            .await?;
            if answer["completed"] == false {
                self.print_ending(&answer, scene).await?;
            }
            if scene.note.is_some() {
                self.print_conversation(&path, scene).await?;
            }
            if scene.mail {
                self.print_mail(mails_before).await;
            }
        }
        Ok(())
    }

    async fn print_conversation(&self, notes_path: &str, scene: &Scene) -> anyhow::Result<()> {
        let request = self
            .client
            .get(format!("{}{notes_path}", self.base))
            .bearer_auth(self.token(scene)?);
        let notes: Value = request.send().await?.json().await?;
        for note in notes["items"].as_array().into_iter().flatten() {
            outln!(
                "      note from the {}: {}",
                text(&note["from"]),
                text(&note["text"])
            );
        }
        Ok(())
    }

    /// Waits for a mail beyond those that were caught `before`.
    async fn print_mail(&self, before: usize) {
        let mails = self.dev.simulation.mails();
        while mails.lock().len() <= before {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if let Some(mail) = mails.lock().first() {
            outln!("      mail to {}: {}", mail.to, mail.subject);
            for name in &mail.attachments {
                outln!("        attached: {name}");
            }
        }
    }

    /// Prints the case's messages, up to the fact that it has entered the state `until`.
    async fn print_messages(&mut self, case: &Value, until: &str) -> anyhow::Result<()> {
        while let Some(delivery) = self.messages.next().await {
            let message: Value = serde_json::from_slice(&delivery?.data)?;
            if message["subject"] == case["id"] {
                print_message(&message);
                if message["data"]["to"] == until {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Follows the status URL, which also waits for undos.
    async fn print_ending(&mut self, answer: &Value, scene: &Scene) -> anyhow::Result<()> {
        let status = self
            .client
            .get(format!("{}{}", self.base, text(&answer["statusUrl"])))
            .bearer_auth(self.token(scene)?);
        let case = status
            .header("prefer", "wait=30")
            .send()
            .await?
            .json::<Value>()
            .await?["case"]
            .take();
        while let Some(Some(delivery)) = self.messages.next().now_or_never() {
            print_message(&serde_json::from_slice(&delivery?.data)?);
        }
        let steps = case["steps"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, step)| format!("{name} {}", text(&step["status"])));
        outln!(
            "    status URL: {} is in {} ({})",
            text(&case["number"]),
            text(&case["state"]),
            steps.collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }

    fn print_curl(&self, story: &Story) -> anyhow::Result<()> {
        let scene = story.scenes.first().context("a story needs a scene")?;
        let (path, body) = request(story, scene, "");
        let token = self.token(scene)?;
        outln!(
            "\nThe API is at {0}, its reference at {0}/docs, and the console at {0}/console.\nOpen a case of your own:\n",
            self.base
        );
        outln!(
            "curl {}{path} -H 'Authorization: Bearer {token}' -H 'Prefer: wait=5' -H 'Content-Type: application/json' -d '{body}'",
            self.base
        );
        Ok(())
    }

    fn token(&self, scene: &Scene) -> anyhow::Result<String> {
        self.dev
            .secret
            .sign(&scene.who, &[&scene.role], None, TOKEN_LIFETIME)
    }
}

fn print_message(message: &Value) {
    let after = if message["data"]["cause"] == "message" {
        "  (after a peer's message)"
    } else {
        ""
    };
    match message.get("casesequence") {
        Some(sequence) => outln!("      event {sequence} {}{after}", text(&message["type"])),
        None => outln!("      request {}", text(&message["type"])),
    }
}

/// The path and the body of a scene's command.
fn request(story: &Story, scene: &Scene, number: &str) -> (String, Value) {
    let cases = format!("/v1/cases/{}", story.type_name);
    let input = scene.input.clone().unwrap_or_else(|| json!({}));
    if let Some(note) = &scene.note {
        return (format!("{cases}/{number}/notes"), json!({"text": note}));
    }
    match &scene.action {
        Some(action) => (format!("{cases}/{number}/actions/{action}"), input),
        None => (cases, json!({"data": input})),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
