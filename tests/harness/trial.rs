//! A webhook on a virtual clock, and a cluster that stores only what it allows.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

use super::{
    http, objects,
    pki::CA,
    process::file,
    run,
    sim::Sim,
    tools::system_tool,
    wait_for,
    webhook::{Webhook, serve_with},
};

pub struct Trial {
    pub webhook: Webhook,
    pub sim: Sim,
    /// The answer to every review so far.
    pub answers: Vec<Value>,
    pub policy_file: PathBuf,
    clock_file: PathBuf,
    /// When the connection was last used.
    asked: f64,
}

/// The wrapper knows where its library is. It fails if a killed process with its id has left a semaphore behind.
static LIBFAKETIME: LazyLock<String> = LazyLock::new(|| {
    let faketime = system_tool(&["faketime"], "faketime");
    wait_for("faketime to name its library", || {
        let answer = run(Command::new(&faketime).args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
        (answer.code == 0).then(|| answer.stdout.trim().to_owned())
    })
});

/// Makes the command's clock show what `clock_file` says, in faketime's notation.
pub fn on_clock<'a>(command: &'a mut Command, clock_file: &Path) -> &'a mut Command {
    command.env("LD_PRELOAD", &*LIBFAKETIME).env("FAKETIME_TIMESTAMP_FILE", clock_file).env("FAKETIME_NO_CACHE", "1")
}

impl Trial {
    /// `policy` is all that follows the first two keys.
    pub fn under(policy: &str) -> Self {
        let sim = Sim::default();
        let (policy_file, clock_file) = (file("policy.yaml", objects::policy(policy)), file("clock", clock_text(&sim)));
        let mut command = serve_with(&CA.issue());
        let webhook =
            Webhook::start(on_clock(&mut command, &clock_file).env("TZ", "UTC").arg("--policy").arg(&policy_file));
        Self { webhook, sim, answers: Vec::new(), policy_file, clock_file, asked: 0.0 }
    }

    /// Whether the writes were allowed. As a client would, it stops at the first refusal.
    pub fn write(&mut self, write: impl FnOnce(&mut Sim)) -> bool {
        let earlier = self.sim.take();
        self.webhook.answers(earlier);
        let mut after = self.sim.clone();
        write(&mut after);
        self.sim.seconds = after.seconds;
        self.wait(0.0);
        let is_allowed = after.take().into_iter().all(|review| {
            self.answers.extend(self.webhook.answers([review]));
            self.answers.last().unwrap()["allowed"] == true
        });
        if is_allowed {
            self.sim = after;
        }
        is_allowed
    }

    pub fn put(&mut self, who: &str, object: Value) -> bool {
        self.write(|sim| _ = sim.put(who, object))
    }

    pub fn patch(&mut self, who: &str, object: &Value, patch: Value) -> bool {
        self.write(|sim| _ = sim.patch(who, object, patch))
    }

    pub fn wait(&mut self, seconds: f64) {
        self.sim.wait(seconds);
        // Renamed into place, since the webhook may read its clock at any moment.
        let next = self.clock_file.with_extension("next");
        std::fs::write(&next, clock_text(&self.sim)).unwrap();
        std::fs::rename(next, &self.clock_file).unwrap();
        // The webhook may close a connection that seems to have been idle.
        if self.sim.seconds - std::mem::replace(&mut self.asked, self.sim.seconds) > 4.0 {
            self.webhook.agent = http::agent(&CA.pem(), None);
        }
    }

    /// The message of the latest refusal.
    pub fn refusal(&self) -> &str {
        self.answers.iter().rev().find_map(|answer| answer["status"]["message"].as_str()).unwrap_or_default()
    }
}

/// A time without a sign stops faketime's clock there.
fn clock_text(sim: &Sim) -> String {
    format!("{}.{:06}", sim.now().replace('T', " ").replace('Z', ""), (sim.seconds.fract() * 1e6) as u32)
}
