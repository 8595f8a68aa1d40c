//! Runs the engine over files, on their own clock.

use std::collections::HashSet;

use indicatif::ProgressBar;

use super::{audit::AuditReader, entries::Input, error::Error, order, review::Review, summary::Summary};
use crate::{
    engine::{Engine, Examined, Settings},
    finding::HashKey,
    json::Document,
    policy::Policy,
    text::hash_of,
    time::{Span, Time},
};

const SWEEP_EVERY: Span = Span::seconds(10);

pub struct Replay {
    pub engine: Engine,
    pub summary: Summary,
    pub ended: Time,
}

struct Player<'a> {
    policy: &'a Policy,
    engine: Option<Engine>,
    audit: AuditReader,
    swept: Time,
    /// The requests of the latest instant. Overlapping exports repeat some.
    seen: (Time, HashSet<u64>),
    unexamined: u64,
    without_bodies: u64,
}

pub fn replay(inputs: &[Input], policy: &Policy, progress: &ProgressBar) -> Result<Replay, Error> {
    let (mut player, mut summary) = (Player::new(policy), Summary::default());
    if !order::merge(inputs, progress, &mut summary, &mut |time, document| player.play(time, document))? {
        (player, summary) = (Player::new(policy), Summary::default());
        progress.reset();
        order::sort(inputs, progress, &mut summary, &mut |time, document| player.play(time, document))?;
    }
    if let Some(error) = summary.first_unusable.take().filter(|_| summary.files == 0) {
        return Err(error);
    }
    let mut engine = player.engine.unwrap_or_else(|| new_engine(""));
    let ended = summary.to.unwrap_or(player.seen.0);
    engine.sweep(policy, ended);
    summary.skipped += player.unexamined;
    summary.without_bodies = player.without_bodies;
    if engine.records().dropped > 0 {
        summary
            .warnings
            .push("there are more than 2,000 findings, and some are left out; replay a shorter span".into());
    }
    if player.unexamined > 0 {
        summary
            .warnings
            .push(format!("{} reviews lack their resource, operation or objects, and were skipped", player.unexamined));
    }
    Ok(Replay { engine, summary, ended })
}

/// The first request's id is random and is never shown. As the key, it makes every replay of one input agree.
fn new_engine(first_id: &str) -> Engine {
    let hash_key = if first_id.is_empty() { HashKey::random() } else { HashKey::from_seed(first_id.as_bytes()) };
    Engine::new(Settings { hash_key, in_hindsight: true, ..Settings::default() })
}

impl<'a> Player<'a> {
    fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            engine: None,
            audit: AuditReader::new(),
            swept: Time::default(),
            seen: Default::default(),
            unexamined: 0,
            without_bodies: 0,
        }
    }

    fn play(&mut self, now: Time, document: &Document) {
        let (root, review) = (document.root(), Review::of(document.root()));
        let id = review.as_ref().map_or_else(|| root.string("auditID"), |review| review.uid.into());
        if std::mem::replace(&mut self.seen.0, now) != now {
            self.seen.1.clear();
        }
        if !id.is_empty() && !self.seen.1.insert(hash_of([&*id, &root.string_at(&["objectRef", "name"])])) {
            return;
        }
        let engine = self.engine.get_or_insert_with(|| new_engine(&id));
        if now - self.swept >= SWEEP_EVERY {
            self.swept = now;
            engine.sweep(self.policy, now);
        }
        match review.map(|review| review.write()) {
            Some(Ok(write)) => _ = engine.observe(Examined::new(&write, now), self.policy, now),
            Some(Err(super::review::Unexamined::UnknownOperation)) => {}
            Some(Err(_)) => self.unexamined += 1,
            None => self.without_bodies += u64::from(self.audit.read(root, engine, self.policy, now)),
        }
        engine.records_mut().take_notices();
    }
}
