//! Watches many kinds at once, the past first, and keeps account of what that covers.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use indicatif::ProgressBar;
use k8s_openapi::jiff::fmt::rfc2822;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::Instant,
};

use super::{
    api::{self, Failure, bounded},
    login::Login,
    lookback::{Lookback, News, TURN},
    reach::Reach,
};
use crate::{
    report::{Coverage, Unread},
    server::Clock,
    source::{feed::Feed, watch::Happening},
    text::counted,
    time::{Span, Time},
    write::{Kind, Write},
};

const OPENED_AT_ONCE: usize = 8;
const QUEUED_EVENTS: usize = 32;
/// For other files, and for the connections that wait in the client's pool.
const SPARE_FILES: u64 = 64;
/// A kind that is still sending its past after this long is hot and has no times by which to tell, or its link is stuck.
const LONGEST_PAST: Duration = Duration::from_secs(60);

pub struct Scan {
    kinds: Arc<[Kind]>,
    shared: Arc<Lookback>,
    news: mpsc::Receiver<(usize, News)>,
    feed: Feed,
    /// The kinds that have neither caught up nor failed.
    behind: Vec<usize>,
    coverage: Coverage,
    reach: Reach,
    /// Where the kinds take turns, how long a change may wait to be read.
    lag: Duration,
    /// Dropping it ends the watches.
    _watches: JoinSet<()>,
}

impl Scan {
    pub async fn start(login: &Login, kinds: Vec<Kind>, namespace: Option<String>) -> io::Result<Self> {
        let (clock, (sender, news)) = (clock_of(login).await, mpsc::channel(QUEUED_EVENTS));
        let began = Time(0) + Span::seconds(clock.now().unix_seconds());
        let (client, openings) = (login.client.clone(), Semaphore::new(OPENED_AT_ONCE));
        let coverage = Coverage { namespace: namespace.clone(), began, ..Coverage::default() };
        let turns = Some(connections_for(kinds.len())).filter(|count| *count < kinds.len());
        let lag = TURN * turns.map_or(0, |count| kinds.len().div_ceil(count) as u32);
        let turns = turns.map(Semaphore::new);
        let shared =
            Arc::new(Lookback { client, namespace, clock, began, openings, turns, requests: 1.into(), news: sender });
        let watches =
            kinds.iter().cloned().enumerate().map(|(position, kind)| shared.clone().watch(position, kind)).collect();
        let kinds: Arc<[Kind]> = kinds.into();
        Ok(Self {
            feed: Feed::new(kinds.clone())?,
            behind: (0..kinds.len()).collect(),
            kinds,
            shared,
            news,
            coverage,
            reach: Reach::default(),
            lag,
            _watches: watches,
        })
    }

    pub fn now(&self) -> Time {
        self.shared.clock.now()
    }

    /// Hands over the past in time order, then each change as it comes: for `follow`, for ever without that, or until Ctrl-C.
    pub async fn run<E: From<io::Error>>(
        &mut self,
        follow: Option<Span>,
        progress: &ProgressBar,
        mut take: impl FnMut(&Write<'_>, Time) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut interrupted = std::pin::pin!(tokio::signal::ctrl_c());
        let (mut deadline, mut is_following) = (Some(Instant::now() + LONGEST_PAST), false);
        loop {
            let news = tokio::select! {
                biased;
                _ = &mut interrupted => break,
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => None,
                news = self.news.recv() => news,
            };
            match news {
                Some((position, news)) => self.on_news(position, news)?,
                None if is_following => break,
                None => {
                    let unfinished = self.behind.drain(..).map(|position| self.kinds[position].qualified());
                    let unnoted: Vec<_> = unfinished.filter(|kind| !self.coverage.with_gaps.contains(kind)).collect();
                    self.coverage.with_gaps.extend(unnoted);
                }
            }
            if self.behind.is_empty() {
                self.play(&mut take)?;
                if !std::mem::replace(&mut is_following, true) {
                    let lag = |span| if span == Span::ZERO { Duration::ZERO } else { self.lag };
                    deadline = follow.map(|span| Instant::now() + span.duration() + lag(span));
                }
            }
            if self.coverage.unread.len() == self.kinds.len() {
                break;
            }
            if !progress.is_hidden() {
                let doing = if is_following {
                    "Following".into()
                } else {
                    format!("Reading the past of {}", counted(self.behind.len() as u64, "kind"))
                };
                progress
                    .set_message(format!("{doing}: {}. Ctrl-C ends early.", counted(self.coverage.changes, "change")));
            }
        }
        self.play(&mut take)
    }

    /// Ends the watches.
    pub fn finish(self) -> (Coverage, Vec<Kind>) {
        self.covered()
    }

    /// What was covered so far, and the kinds that were read.
    pub fn covered(&self) -> (Coverage, Vec<Kind>) {
        let mut coverage =
            Coverage { ended: self.now(), requests: self.shared.requests.load(Relaxed), ..self.coverage.clone() };
        let oldest = coverage.reaches_back_to.unwrap_or(coverage.began);
        coverage.short_pasts = self.reach.short_pasts(&self.kinds, oldest, coverage.began);
        let is_read = |kind: &&Kind| coverage.unread.iter().all(|unread| unread.resource != kind.qualified());
        let kinds: Vec<_> = self.kinds.iter().filter(is_read).cloned().collect();
        coverage.kinds = kinds.iter().map(Kind::qualified).collect();
        coverage.metadata_only = kinds.iter().filter(|kind| kind.is_metadata_only).map(Kind::qualified).collect();
        coverage.unread.sort_by(|a, b| a.resource.cmp(&b.resource));
        (coverage, kinds)
    }

    fn on_news(&mut self, position: usize, news: News) -> io::Result<()> {
        let resource = || self.kinds[position].qualified();
        let note = |list: &mut Vec<String>| list.extend(Some(resource()).filter(|resource| !list.contains(resource)));
        match news {
            News::Seen(sighting) => {
                self.coverage.changes += 1;
                self.coverage.unread_updates +=
                    u64::from(self.kinds[position].is_metadata_only && sighting.happening == Happening::Modified);
                self.feed.add(sighting, self.shared.began)?;
            }
            News::CaughtUp => self.behind.retain(|other| *other != position),
            News::Cut(version) => self.reach.on_cut(position, version),
            News::NoPast => note(&mut self.coverage.without_past),
            News::Narrowed => self.coverage.narrowed_to = Some(self.shared.client.default_namespace().into()),
            News::Gap => {
                note(&mut self.coverage.with_gaps);
                self.feed.forget(position);
            }
            News::Failed(failure) => {
                self.behind.retain(|other| *other != position);
                self.coverage.unread.push(unread(resource(), &failure));
            }
        }
        Ok(())
    }

    fn play<E: From<io::Error>>(&mut self, take: &mut impl FnMut(&Write<'_>, Time) -> Result<(), E>) -> Result<(), E> {
        let Coverage { reaches_back_to, began, .. } = &mut self.coverage;
        self.feed.play(|write, time| {
            *reaches_back_to = reaches_back_to.or(Some(time).filter(|time| time < began));
            if time < *began {
                self.reach.on_change(write, time);
            }
            take(write, time)
        })
    }
}

/// How many watches can be open at once, after raising the limit on open files as far as is allowed.
fn connections_for(kinds: usize) -> usize {
    let wanted = 2 * kinds as u64 + 2 * SPARE_FILES;
    let limit = rlimit::increase_nofile_limit(wanted).unwrap_or(wanted);
    limit.saturating_sub(SPARE_FILES).max(limit / 4).max(1) as usize
}

pub fn unread(resource: String, failure: &Failure) -> Unread {
    let is_forbidden = failure.is(403);
    Unread { resource, is_forbidden, reason: if is_forbidden { "no permission".into() } else { failure.to_string() } }
}

/// The API server's clock, since the times of the past are its own. Its `Date` has whole seconds.
async fn clock_of(login: &Login) -> Clock {
    let (own, response) =
        (Clock::start(), bounded(login.client.send(api::get("/version", "*/*").map(Into::into))).await);
    let date = response.ok().and_then(|response| rfc2822::parse(response.headers().get("date")?.to_str().ok()?).ok());
    match date.map(|date| Time::from(date.timestamp())) {
        Some(date) if (date - own.now()).max(own.now() - date) > Span::seconds(2) => Clock::at(date),
        _ => own,
    }
}
